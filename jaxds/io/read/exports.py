"""The exports of labelling tools and surveys, each recognised by columns that only it writes.

Those that are nested come here after `nested` has made a record of each answer.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from jaxds.errors import InputError, count, show
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded, concatenate, count_pairs, distinct_pairs
from jaxds.io.read.columns import Roles, combine, follows
from jaxds.io.read.doubts import Unclear
from jaxds.io.read.grid import SkippedHeaders
from jaxds.io.read.names import column_key, label_key, plain
from jaxds.io.read.nested import fields, form_fields, parts, split
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.proposals import find_questions, long_reading, named_roles, neighbours
from jaxds.io.read.reading import ask, check
from jaxds.io.read.table import Answers, Table

FILE = "_file"  # the column that names each row's file, where several are read together
_START_TIME = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")
_UPLOAD = re.compile(r"^/data/upload/\d+/[0-9a-f]{8}-")  # Label Studio adds this to a file's name
# In JSON-MIN and CSV nothing marks the questions, but these fields are Label Studio's own.
_OWN = "id|annotator|annotation_id|(created|updated)_at|lead_time|agreement|was_cancelled|history"
_REGION = re.compile(r"start|x|points|.*labels")  # the fields of a span or a box
# The tools add these columns themselves. They name a question's timers and scores after it.
_QUALTRICS = re.compile(
    r"StartDate|EndDate|Status|IPAddress|Progress|Duration \(in seconds\)|Finished|RecordedDate"
    r"|Recipient\w+|ExternalReference|Location\w+|DistributionChannel|UserLanguage|Q_\w+"
    r"|.*_(First Click|Last Click|Page Submit|Click Count|DO(_.*)?)",
    re.IGNORECASE,
)
_FORMS = re.compile(r"Timestamp|Email Address|Username|Score|Total score|.* \[(Score|Feedback)\]")
_SPELLINGS = {column_key(name): name for name in ("ResponseId", "StartDate", "Status")}


class Tool(NamedTuple):
    """Columns are given as patterns."""

    name: str
    marks: Sequence[str]  # the columns by which it is recognised
    task: str
    worker: str
    questions: str
    skipped: Mapping[str, Sequence[str]] = {}  # for each status, what `marked` takes
    prepare: Callable[[Table, Tool, Options], Prepared] = lambda table, tool, _: (table, tool)
    gold: str = ""  # makes the name of the known answers from that of a question
    gold_rows: str = ""  # the column that marks an answer as the known one
    mixed: bool = False  # whether the task's own fields are among the questions
    drawings: str = "spans or boxes"

    def unsupported(self, table: Table) -> str:
        """The refusal of an export that holds only drawings."""
        return (
            f"{table.source} holds {self.drawings} made in {self.name}, which are not supported: "
            "jaxds needs one class for the whole task."
        )


Prepared = tuple[Table, Tool]


def matching(table: Table, pattern: str) -> list[str]:
    fits = re.compile(pattern, re.DOTALL).fullmatch
    return [name for name in table.names if isinstance(name, str) and name and fits(name)]


def marked(table: Table, name: str, *values: str) -> np.ndarray:
    """Mark the rows with one of these values, by default true. The column may be absent."""
    column = table[name] if name in table.names else Coded.empty(table.height)
    return column.where(lambda value: label_key(value) in (values or ("true", "1")))


def _unpack(table: Table, name: str, fields: Callable[[Any], dict[str, Any]]) -> Table:
    """Give each of the fields in a column's cells a column of its own."""
    packed, forms = table[name], []
    for at, text in enumerate(packed.values):
        try:
            forms.append(fields(text))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            place = table.locator()(int(np.argmax(packed.codes == at)))
            raise InputError(f"{place}: {show(name)} should be a JSON list of answers.") from None

    def column(field: str) -> Coded:
        cells = (form.get(field) for form in forms)
        texts = [str(x).lower() if isinstance(x, bool) else None if x == "" else x for x in cells]
        return Coded(packed.codes, texts).map(plain)

    names = dict.fromkeys(name for form in forms for name in form)
    return table.blank([table.names.index(name)]).with_columns({x: column(x) for x in names})


def _with_lists(table: Table, names: Sequence[str], separator: str) -> Table:
    """Split the answers in which a tool joins the ticked boxes with a character."""
    joined = [x for x in names if any(separator in v for v in table[x].values if type(v) is str)]
    return table.with_columns({x: table[x].map(lambda v: split(v, separator)) for x in joined})


def _mturk(table: Table, tool: Tool, options: Options) -> Prepared:
    def form(text: str) -> dict[str, Any]:
        (fields,) = json.loads(text, parse_int=str, parse_float=str)
        return form_fields(dict(fields), "Answer")

    if "Answer.taskAnswers" in table.names:
        table = _unpack(table, "Answer.taskAnswers", form)
    table = _with_lists(table, matching(table, tool.questions), "|")
    # Buttons are columns of true or false: `Answer.<question>.<option>`, or `Answer.<option>.on`.
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for name in matching(table, r"Answer\..*\..*"):
        if {str(value).lower() for value in table[name].values} <= {"true", "false"}:
            question, _, option = name.removesuffix(".on").rpartition(".")
            groups[question][option] = name
    for question, buttons in groups.items():
        if len(buttons) > 1 and question not in table.names:
            ticks = np.column_stack([marked(table, name) for name in buttons.values()])
            chosen = [tuple(compress(buttons, row)) for row in ticks]
            table = table.blank(list(map(table.names.index, buttons.values())))
            table = table.with_columns({question: chosen})
    if "Reject" in table.names:  # filled in by a requester who reviews the batch in a spreadsheet
        rejected = marked(table, *tool.skipped["rejected"]) | table["Reject"].filled
        table = table.with_columns({"AssignmentStatus": np.where(rejected, "rejected", "")})
    return table, tool if "HITId" in table.names else tool._replace(task=r"Input\..*")


def _appen(table: Table, tool: Tool, options: Options) -> Prepared:
    if "_worker_id" not in table.names and options.worker is None:
        raise InputError(
            f"{table.source} is an aggregated report of Appen (CrowdFlower, Figure Eight), "
            "which has no '_worker_id' column. Download the full report instead."
        )
    names = matching(table, tool.questions)
    tested = [re.escape(name) for name in names if f"{name}_gold" in table.names]
    if tested and options.label is None and not options.every_question:
        tool = tool._replace(questions="|".join(tested), mixed=False)
    varying = [name for name in names if not follows(table[name], table["_unit_id"])]
    return _with_lists(table, varying, "\n"), tool


def _prodigy(table: Table, tool: Tool, options: Options) -> Prepared:
    drawn = marked(table, "_view_id", "ner_manual", "spans_manual", "image_manual")
    if options.label is None and drawn.any():
        raise Unclear(tool.unsupported(table), [{"label": "answer"}])
    # The session stands in for the annotator, unless it is only a start time.
    names = [name for name in ("_annotator_id", "_session_id") if name in table.names]
    ids = [table[x].map(lambda v: None if _START_TIME.fullmatch(str(v)) else v) for x in names]
    if options.worker is None and any(column.values for column in ids):
        rows = np.arange(table.height) + table.height * ~ids[0].filled
        table = table.with_columns({tool.worker: concatenate([ids[0], ids[-1]]).take(rows)})
    elif options.worker is None and FILE not in table.names:
        raise Unclear(
            f"{table.source} names no annotator. Export each annotator's answers to a file of "
            "their own, and give all the files.",
            [{"worker": name} for name in names if table[name].values][-1:],
        )
    else:
        tool = tool._replace(worker=FILE)
    if "accept" not in table.names or options.label == "answer":
        return table, tool
    # One input is several tasks if it comes with different options. Their order does not count.
    offered = table["options"] if "options" in table.names else Coded.empty(table.height)
    one = follows(offered.map(lambda x: frozenset(parts(x))), table["_input_hash"])
    skipped = {**tool.skipped, "rejected": ("answer", "reject")}
    task = "_input_hash" if one else tool.task
    return table, tool._replace(task=task, questions="accept", skipped=skipped)


def _label_studio(table: Table, tool: Tool, options: Options) -> Prepared:
    """Each project numbers its own tasks, and each installation its workers from 1."""
    if FILE not in table.names:
        return table, tool
    if len(ids := table[tool.worker].values) == 1 and str(ids[0]).isdigit():
        tool = tool._replace(worker=FILE)
    tasks, sizes = combine(table, [table.names.index(x) for x in (FILE, "id")]), {}
    for name in matching(table, f"(?!({_OWN}|{FILE}|result\\..*)$).*"):
        content = table[name].map(lambda x: _UPLOAD.sub("", x) if isinstance(x, str) else x)
        table = table.with_columns({name: content})
        if count_pairs(content, tasks) == count_pairs(content, table[FILE]) == len(tasks.values):
            sizes[name] = len(content.values), -len(str(content.values[0]))
    if sizes and min(sizes.values())[0] < len(table["id"].values):  # so it joins more tasks
        tool = tool._replace(task=re.escape(min(sizes, key=sizes.__getitem__)))
    return table, tool


def _argilla(table: Table, tool: Tool, options: Options) -> Prepared:
    note = "This layout has no status, so any drafts count as answers."
    return table if table["response_status"].values else table.noting(note), tool


def _sagemaker(table: Table, tool: Tool, options: Options) -> Prepared:
    if tool.task in table.names:  # a request for consolidation
        return table, tool
    added = {} if FILE in table.names else {FILE: [table.source] * table.height}
    table = table.with_columns(added).noting("Each file is one task, and gives it its name.")
    return table, tool._replace(task=FILE)


def _zooniverse(table: Table, tool: Tool, options: Options) -> Prepared:
    """Each workflow numbers its own questions from T0, and each version may word them anew."""

    def answers(cell: tuple[str, str | None]) -> dict[str, Any]:
        fields, steps = {}, json.loads(cell[1] or "[]")
        while steps:
            value = (step := steps.pop(0)).get("value")
            items = value if isinstance(value, list) else [value]
            if any(isinstance(item, dict) for item in items):
                steps += [item for item in items if "task" in item]  # a step that combines others
                value = [item["choice"] for item in items if "choice" in item] or None  # species
                # Each menu of a dropdown narrows down the choice in the one before it.
                menus = (x.get("label") or x.get("value") for x in items if "select_label" in x)
                value = value or " > ".join(map(str, filter(None, menus)))
            fields[f"{cell[0]}{step['task']}: {step.get('task_label') or ''}"] = value
        return fields

    flows = table["workflow_id"] if "workflow_id" in table.names else Coded.empty(table.height)
    prefixes, before = flows.map(lambda x: f"{x}." * (len(flows.values) > 1)), len(table.names)
    cells = [(prefixes.at(row) or "", table["annotations"].at(row)) for row in range(table.height)]
    table = _unpack(table.with_columns({"annotations": cells}), "annotations", answers)
    steps = {str(x): str(x).partition(": ")[0] for x in table.names[before:] if table[x].values}
    wordings = Counter(steps.values())
    names = {name: step if wordings[step] == 1 else name for name, step in steps.items()}
    table = table.with_columns({names[x]: table[x] for x in names} | {"_drawn": [1] * table.height})
    return table, tool._replace(questions="|".join(map(re.escape, names.values())))


TOOLS = (
    Tool(
        "Mechanical Turk",
        ["WorkerId", r"AssignmentStatus|Answer\..*"],
        task="HITId",
        worker="WorkerId",
        questions=r"Answer(\..*)?",
        skipped={"rejected": ["AssignmentStatus", "rejected"]},
        prepare=_mturk,
    ),
    Tool(
        "Toloka",
        ["INPUT:.*", "OUTPUT:.*"],
        task="INPUT:.*",
        worker="ASSIGNMENT:worker_id",
        questions="OUTPUT:.*",
        skipped={x: ["ASSIGNMENT:status", x] for x in ("rejected", "skipped", "expired")},
        gold="GOLDEN:{}",
    ),
    Tool(
        "Appen",
        ["_unit_id", "_worker_id|_trusted_judgments|_unit_state"],
        task="_unit_id",
        worker="_worker_id",
        questions="(?!_|.*_gold(_reason)?$).*",
        skipped={"tainted": ["_tainted"]},
        prepare=_appen,
        gold="{}_gold",
        mixed=True,
    ),
    Tool(
        "Prodigy",
        ["_input_hash", "_task_hash", "answer"],
        task="_task_hash",
        worker="_annotator_id",
        questions="answer",
        skipped={"ignored": ["answer", "ignore"]},
        prepare=_prodigy,
    ),
    Tool(
        "Label Studio",
        ["id", "completed_by", "was_cancelled", "ground_truth"],
        task="id",
        worker="completed_by",
        questions=r"result\..*",
        skipped={"cancelled": ["was_cancelled"]},
        prepare=_label_studio,
        gold_rows="ground_truth",
    ),
    Tool(
        "Label Studio",
        ["id", "annotator", "annotation_id"],
        task="id",
        worker="annotator",
        questions=f"(?!({_OWN}|{FILE})$).*",
        skipped={"cancelled": ["was_cancelled"]},
        prepare=_label_studio,
        mixed=True,
    ),
    Tool(
        "Argilla",
        ["id", "user_id", "response_status"],
        task="id",
        worker="user_id",
        questions=r"responses\..*",
        skipped={status: ["response_status", status] for status in ("discarded", "draft")},
        prepare=_argilla,
        drawings="spans or rankings",
    ),
    Tool(
        "Labelbox",
        ["data_row.id", "created_by", "_drawn"],
        task="data_row.id",
        worker="created_by",
        questions=r"classifications\..*",
        skipped={"skipped": ["skipped"]},
    ),
    Tool(
        "SageMaker Ground Truth",
        ["workerId", r"answerContent\..*"],
        task="datasetObjectId",
        worker="workerId",
        questions=r"answerContent\.(?!.*inputImageProperties).*",
        prepare=_sagemaker,
    ),
    Tool(
        "Zooniverse",
        ["classification_id", "user_name", "annotations", "subject_ids"],
        task="subject_ids",
        worker="user_name",
        questions="",
        prepare=_zooniverse,
        gold_rows="gold_standard",
        drawings="drawings",
    ),
)


def recognise(table: Table) -> Tool | None:
    """The tool that wrote a table, if any."""
    tools = (tool for tool in TOOLS if all(matching(table, mark) for mark in tool.marks))
    return next(tools, None)


def open_export(table: Table, options: Options) -> Prepared | None:
    """A tool's export with the roles of its columns, and without the work that does not count."""
    if (tool := recognise(table)) is None:
        return None
    table, tool = tool.prepare(table, tool, options)
    for status, mark in tool.skipped.items():
        table = _skip(table, marked(table, *mark), "answer", status)
    ids = {"task": matching(table, tool.task), "worker": matching(table, tool.worker)}
    roles = {role: list(map(table.names.index, names)) for role, names in ids.items() if names}
    return replace(table, roles=roles), tool


def without_rejected(table: Table) -> Table:
    """An export with a retyped header is not recognised, but its rejected work is still marked."""
    for at in columns.called(table, "assignmentstatus"):
        table = _skip(table, marked(table, str(table.names[at]), "rejected"), "answer", "rejected")
    return table


def _skip(table: Table, rows: np.ndarray, noun: str, status: str) -> Table:
    note = f"Skipped {count(int(rows.sum()), noun)} marked as {status}."
    if rows.all():
        raise InputError(f"{table.source} holds no answers. {note}")
    return table.without(rows, note)


def read_export(table: Table, tool: Tool, options: Options) -> Answers:
    """Read what `open_export` gives."""
    questions = matching(table, tool.questions)
    if options.label is not None and len(asked := columns.matches(questions, options.label)) == 1:
        options = replace(options, label=questions[asked[0]])  # and not an input named like it
    roles = named_roles(table, options)[0]  # an export that was edited may have the usual names
    if options.label is None and {"task", "worker"} <= roles.keys():
        roles["label"] = _questions(table, tool, roles) or roles.get("label", [])
    if lacking := [role for role in columns.ROLES if not roles.get(role)]:
        raise InputError(columns.lacking_message(table, lacking))
    readings = [long_reading(table, options, roles | {"label": [at]}) for at in roles["label"]]
    if len(readings) > 1:
        raise ask(readings)
    reading = check(readings[0], (x for x in neighbours(readings[0]) if x.label == roles["label"]))
    answers = reading.final_answers()
    answers.notes.append(f"Read an export of {tool.name}: {reading.describe()}.")
    name = tool.gold.format(answers.question.removeprefix("OUTPUT:"))
    if tool.gold_rows:
        known = np.flatnonzero(marked(table, tool.gold_rows))
        answers.gold = distinct_pairs(answers.task.take(known), answers.label.take(known))
    elif name and name in table.names:
        answers.gold = distinct_pairs(answers.task, table[name])
    return answers


def _questions(table: Table, tool: Tool, roles: Roles) -> list[int]:
    """The questions that somebody answered with a class. Comments and drawings are left out."""
    cells = {table.names.index(name): table[name] for name in matching(table, tool.questions)}
    labels = {at: [x for value in cells[at].values[:20] for x in parts(value)] for at in cells}
    inside = {at: set().union(*map(fields, labels[at])) for at in cells}
    drawn = [at for at in cells if any(_REGION.fullmatch(x) or not tool.mixed for x in inside[at])]
    usable = [at for at in cells if at not in drawn and set(cells[at].values) - {()}]
    if tool.mixed and len(usable) + len(drawn) > 1:
        # A class inside an object, as in `[{"rating": 3}]`, is surely an answer.
        objects = {at: x for at in usable if "{" in str(x := cells[at].values[0])}
        wrapped = [at for at, x in objects.items() if parts(x) != (x,) and not inside[at]]
        named = [at for at in usable if columns.usual([table.names[at]], "label")]
        asked = sorted({*find_questions(table, roles, usable, not (wrapped or drawn)), *wrapped})
        usable = asked or ([] if drawn else named or usable)
    else:
        # A few answers that all differ are comments, unless another question has them too.
        chosen = [at for at in usable if columns.holds_classes(cells[at])]
        few = [x for x in chosen if len(cells[x].values) == cells[x].filled.sum() < table.height]
        usual = set().union(*(cells[at].values for at in chosen if at not in few))
        asked = [at for at in chosen if at not in few or usual >= set(cells[at].values)]
        usable = asked or chosen or usable
    if not usable and (drawn or marked(table, "_drawn").any()):
        raise InputError(tool.unsupported(table))
    return usable


def tidy_survey(table: Table, options: Options) -> Table:
    """A survey without the rows and columns that are no answers. Any other table is returned."""
    spelled = replace(table, names=[_SPELLINGS.get(column_key(x), x) for x in table.names])
    if qualtrics := {"ResponseId", "StartDate"} <= set(spelled.names):
        table = _responses(spelled)
    elif table.names[:1] != ["Timestamp"]:
        return table
    pattern = _QUALTRICS if qualtrics else _FORMS
    added = [at for at, name in enumerate(table.names) if pattern.fullmatch(str(name))]
    names = ["ResponseId"] if qualtrics else ["Name", "Email Address", "Username"]
    workers = [] if qualtrics else columns.having(table.names, "worker")
    people = [at for at, name in enumerate(table.names) if name in names or at in workers]
    people = [at for at in people if len(table.column(at).values) == table.height][:1]
    # A survey may also ask for a task and a label, and then it is a table like any other.
    roles = ("task", "label") if qualtrics else ("task",)
    by_names = all(columns.usual(table.names, role) for role in roles) or (workers and not people)
    given = [*as_list(options.task), *as_list(options.worker)]
    if by_names or options.layout == "long" or (given and options.layout is None):
        return table
    numbers = [f"respondent {row + 1}" for row in range(table.height)]
    table = table.with_columns({"respondent": table.column(people[0]) if people else numbers})
    table = table.blank({*added, *people} - {at for x in given for at in columns.find(table, x)})
    table = table.noting(f"Read an export of {'Qualtrics' if qualtrics else 'Google Forms'}.")
    return replace(table, layout="transposed" if qualtrics else "survey")


def _responses(table: Table) -> Table:
    """Drop the further header rows, in any language, and the previews, tests and spam."""
    # The wording of the questions and their import ids stand below the header, and have no date.
    headers = ~table["StartDate"].where(lambda value: re.search(r"\d", str(value)) is not None)
    headers &= table["StartDate"].filled & (np.arange(table.height) < 2)
    headers |= table["ResponseId"].where(lambda x: x == "Response ID" or "ImportId" in str(x))
    table = table.without(headers, SkippedHeaders.of(int(headers.sum())))
    # The code of a status is a sum of bits, so 12 is imported spam and 17 an offline preview.
    for status, bit in (("survey preview", 1), ("survey test", 2), ("spam", 8)):
        codes = (str(code) for code in range(2**10) if code & bit)
        rows = marked(table, "Status", status, f"imported {status}", f"offline {status}", *codes)
        rows |= marked(table, "DistributionChannel", status.removeprefix("survey "))
        table = _skip(table, rows, "response", status)
    return table
