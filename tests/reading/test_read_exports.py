"""Every tool's export of one job gives the same answers."""

import json
from pathlib import Path

import pytest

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
