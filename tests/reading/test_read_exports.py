"""Every tool's export of one job gives the same answers."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from crowds import by_task as answers_of
from crowds import crowd, follow, table, votes

from jaxds.errors import InputError
from jaxds.io.read import read

EXPORTS = Path(__file__).parent / "fixtures" / "exports"
# For each task, the sorted answers as positions in (negative, neutral, positive).
JOB = sorted([[1, 2, 2], [0, 0, 0], [1, 1, 2], [2, 2, 2], [0, 0, 1], [1, 2]])
SKIPPED = {
    "long.csv": [],
    "mturk_batch.csv": ["3 answers marked as rejected"],
    "mturk_task_answers.csv": ["3 answers marked as rejected"],
    "label_studio.json": ["3 answers marked as cancelled", "1 empty answer"],
    "label_studio_min.json": ["1 empty answer"],
    "label_studio.csv": ["1 empty answer"],
    "toloka.tsv": ["3 answers marked as rejected", "4 empty rows"],
    "prodigy_choice.jsonl": ["2 answers marked as ignored", "1 answer marked as rejected"],
    "argilla.json": ["drafts count as answers"],
    "argilla_flat.json": ["1 answer marked as discarded", "1 answer marked as draft"],
    "appen_full.csv": ["3 answers marked as tainted"],
    "cleanlab_wide.csv": ["7 empty cells"],
    "peerannot_answers.json": [],
    "mace.csv": ["7 empty cells"],
    "snorkel_L.csv": ["18 answers written as '-1'"],
}


def by_task(data):
    return [sorted(data.answer[data.task == at].tolist()) for at in range(len(data.tasks))]


def save(tmp_path, name, content):
    path = tmp_path / name
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize("name", SKIPPED)
def test_each_export_gives_the_job_without_a_flag(name):
    data = read(EXPORTS / name)
    assert sorted(filter(None, by_task(data))) == JOB
    assert data.shape == (7 if name == "snorkel_L.csv" else 6, 4, 3)
    assert data.warnings == ()
    for phrase in SKIPPED[name]:
        assert phrase in " ".join(data.notes)


def test_a_binary_prodigy_reject_is_a_vote():
    data = read(EXPORTS / "prodigy_binary.jsonl")
    assert (data.shape, data.classes) == ((6, 4, 2), ("accept", "reject"))
    assert data.answer.sum() == 10


def test_known_answers_become_gold():
    assert read(EXPORTS / "appen_full.csv").gold == {"9002": "negative"}
    assert read(EXPORTS / "toloka.tsv").gold == {"The lid cracked on day two.": "negative"}


@pytest.mark.parametrize("name", ["mturk_batch.csv", "appen_full.csv", "label_studio.csv"])
def test_an_export_in_a_frame_is_recognised(name):
    pandas = pytest.importorskip("pandas")
    assert sorted(by_task(read(pandas.read_csv(EXPORTS / name)))) == JOB


def test_several_questions_need_a_choice(tmp_path):
    path = save(
        tmp_path,
        "batch.csv",
        "HITId,WorkerId,AssignmentStatus,Input.tone,Answer.tone,Answer.topic\n"
        "h1,a,Approved,p,good,tea\nh2,b,Approved,p,bad,pots\nh2,c,Rejected,p,odd,pots\n",
    )
    with pytest.raises(InputError, match=r"'Answer.tone', 'Answer.topic'.*--label"):
        read(path)
    data = read(path, label="tone", task="Input.tone")
    assert (data.tasks, data.classes) == (("p",), ("bad", "good"))


def test_mturk_radio_buttons(tmp_path):
    form = '"[{""tone"":{""good"":%s,""bad"":%s}}]"'
    rows = f"h,a,{form % ('true', 'false')}\nh,b,{form % ('false', 'true')}\n"
    data = read(save(tmp_path, "batch.csv", "HITId,WorkerId,Answer.taskAnswers\n" + rows))
    assert [data.classes[at] for at in data.answer] == ["good", "bad"]


def test_old_label_studio_with_reference_and_several_choices(tmp_path):
    def completion(who, choices, **flags):
        result = {"from_name": "tone", "type": "choices", "value": {"choices": choices}}
        return {"completed_by": {"id": 1, "email": who}, "result": [result], **flags}

    given = [
        completion("a@x.org", ["good"], ground_truth=True),
        completion("b@x.org", ["bad"]),
        completion("c@x.org", ["good", "bad"], skipped=True),
    ]
    tasks = [{"id": 4, "data": {}, "completions": []}, {"id": 5, "data": {}, "completions": given}]
    data = read(save(tmp_path, "old.json", tasks))
    assert (data.workers, data.gold) == (("a@x.org", "b@x.org"), {"5": "good"})
    given[2]["skipped"] = False
    with pytest.raises(InputError, match="record 2: an answer holds several labels"):
        read(save(tmp_path, "old.json", tasks))


def test_prodigy_falls_back_on_the_session_but_not_on_a_start_time(tmp_path):
    line = {"_input_hash": 1, "_task_hash": 2, "answer": "accept", "label": "x"}
    named = [line | {"_annotator_id": "a"}, line | {"_annotator_id": None, "_session_id": "b"}]
    assert read(save(tmp_path, "named.json", named)).workers == ("a", "b")
    with pytest.raises(InputError, match="names no annotator"):
        read(save(tmp_path, "timed.json", [line | {"_session_id": "2024-03-04_09-00-00"}]))


def test_an_aggregated_appen_report_is_refused(tmp_path):
    path = save(tmp_path, "a.csv", "_unit_id,_unit_state,_trusted_judgments,tone\n1,done,3,x\n")
    with pytest.raises(InputError, match="full report"):
        read(path)


ANSWERS = crowd(12)
CELLS = [(n, f"w{m}", x) for (n, m), x in np.ndenumerate(ANSWERS)]


def lines(records):
    return "\n".join(map(json.dumps, records))


def flat_label_studio(pack):
    rows = [
        (at, w, n, f"Text {n}", json.dumps(pack(x)), f"Because {at}" * (at % 5 == 0))
        for at, (n, w, x) in enumerate(CELLS)
    ]
    return table([("annotation_id", "annotator", "id", "text", "kind", "why"), *rows])


def labelbox(n):
    def label(m, x):
        asked = [
            {"name": "why", "text_answer": {"content": "So"}},
            {"name": "kind", "checklist_answers": [{"name": x}]},
        ]
        return {"label_details": {"created_by": f"w{m}"}, "annotations": {"classifications": asked}}

    labels = [label(m, x) for m, x in enumerate(ANSWERS[n])]
    labels.append(label(9, "cat") | {"performance_details": {"skipped": True}})
    return {"data_row": {"id": n}, "projects": {"p": {"labels": labels}}}


def zooniverse(x):
    drawing = {"task": "T1", "value": [{"x": 1, "y": 2}]}
    return json.dumps(
        [{"task": "T2", "value": [{"task": "T0", "value": [{"choice": x}]}, drawing]}]
    )


def argilla(n):
    users, status = ["w0", "w1", "w2", "w3"], ["submitted"] * 3 + ["draft"]
    return {
        "id": n,
        "kind.responses": [*ANSWERS[n], "cat"],
        "kind.responses.users": users,
        "kind.responses.status": status,
    }


OWN = {
    "Label Studio taxonomy": flat_label_studio(lambda x: [{"taxonomy": [[x]]}]),
    "Label Studio pairs": flat_label_studio(lambda x: [{"selected": x}]),
    "Labelbox": lines(map(labelbox, range(12))),
    "Zooniverse": table(
        [
            ("classification_id", "user_name", "subject_ids", "annotations"),
            *((at, w, n, zooniverse(x)) for at, (n, w, x) in enumerate(CELLS)),
        ]
    ),
    "Argilla lines": lines(map(argilla, range(12))),
    "Argilla CSV": table(
        [argilla(0), *([str(np.array(x)) for x in argilla(n).values()] for n in range(12))]
    ),
    "Mechanical Turk buttons": table(
        [
            ("HITId", "WorkerId", "Answer.cat.on", "Answer.dog.on", "Answer.fox.on"),
            *((n, w, x == "cat", x == "dog", x == "fox") for n, w, x in CELLS),
        ]
    ),
    "Google Forms": table(
        [
            ("Timestamp", "Email Address", *(f"Picture {n}?" for n in range(12))),
            *((f"1/2/2025 10:0{m}", f"w{m}@example.com", *row) for m, row in enumerate(ANSWERS.T)),
        ]
    ),
    "Qualtrics": table(
        [
            ("StartDate", "Status", "ResponseId", *(f"Q{n}" for n in range(12))),
            ("Start Date", "Response Type", "Response ID", *["Which animal?"] * 12),
            *(("2025-01-01", "IP Address", f"R_{m}", *row) for m, row in enumerate(ANSWERS.T)),
            ("2025-01-01", "Survey Preview", "R_9", *["cat"] * 12),
        ]
    ),
}


@pytest.mark.parametrize("tool", OWN)
def test_another_job_from_each_tool(tool, tmp_path):
    data = read(save(tmp_path, "export", OWN[tool]))
    assert (answers_of(data), data.shape, data.warnings) == (votes(ANSWERS), (12, 3, 3), ())


def test_lists_in_a_frame():
    parallel = {"id": range(12), "raters": [["a", "b", "c"]] * 12, "labels": ANSWERS.tolist()}
    for frame in (pl.DataFrame(list(map(argilla, range(12)))), pl.DataFrame(parallel)):
        assert answers_of(read(frame)) == answers_of(read(frame.to_pandas())) == votes(ANSWERS)


def test_sagemaker_has_a_folder_for_each_task(tmp_path):
    for n, row in enumerate(ANSWERS):
        (folder := tmp_path / "iteration-1" / str(n)).mkdir(parents=True)
        given = [
            {"workerId": m, "answerContent": {"kind": {y: y == x for y in ("cat", "dog", "fox")}}}
            for m, x in enumerate(row)
        ]
        save(folder, "2025-01-01.json", {"answers": given})
    assert answers_of(read(tmp_path)) == votes(ANSWERS)


def test_projects_that_each_call_their_annotator_1(tmp_path):
    for m in range(3):
        rows = [(n, 1, 100 * m + n, f"Text {n}", x) for n, x in enumerate(ANSWERS[:, m])]
        save(
            tmp_path,
            f"{m}.csv",
            table([("annotation_id", "annotator", "id", "text", "kind"), *rows]),
        )
    data = read(tmp_path)
    assert (answers_of(data), data.shape) == (votes(ANSWERS), (12, 3, 3))


def test_prodigy_without_annotators_by_file_or_start_time(tmp_path):
    def record(n, m):
        return {
            "_input_hash": n // 2,
            "_task_hash": n,
            "options": [n],
            "accept": [ANSWERS[n, m]],
            "answer": "accept",
        }

    files = [save(tmp_path, f"{m}.jsonl", lines(record(n, m) for n in range(12))) for m in range(3)]
    assert answers_of(read(files)) == votes(ANSWERS)
    timed = [
        record(n, m) | {"_session_id": f"2025-01-0{m + 1}_09-00-00"} for n, m in np.ndindex(12, 3)
    ]
    assert answers_of(follow(save(tmp_path, "timed", timed))) == votes(ANSWERS)


SPAN = {"from_name": "ner", "type": "labels", "value": {"start": 0, "end": 2, "labels": ["P"]}}


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (
            [{"id": 1, "annotations": [{"completed_by": 1, "result": [SPAN]}]}],
            "spans or boxes made in Label Studio",
        ),
        (flat_label_studio(lambda x: [{"x": 1, "rectanglelabels": [x]}]), "made in Label Studio"),
        ({"images": [], "annotations": [], "categories": []}, "COCO"),
        ('<?xml version="1.0"?>\n<annotations></annotations>', "CVAT"),
        ({"id": 1, "text": "Hi", "label": [[0, 2, "P"]]}, "doccano"),
        ({"source": "Hi", "job": 0, "job-metadata": {}}, "SageMaker"),
        (
            table([("task", "worker", "label"), (1, 1, '{"verdict": "A", "why": "So"}')]),
            "an object with the fields 'verdict'",
        ),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_refused_by_name(content, name, tmp_path):
    with pytest.raises(InputError, match=name):
        read(save(tmp_path, "export", content))
