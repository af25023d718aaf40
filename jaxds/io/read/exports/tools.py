"""Where each tool keeps things. The user's choice of columns goes before these."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from jaxds.errors import InputError, show
from jaxds.io.read.coded import Coded, concatenate, count_pairs
from jaxds.io.read.columns import combine, follows
from jaxds.io.read.doubts import Unclear
from jaxds.io.read.exports.splitters import form_fields
from jaxds.io.read.lists import parts, split
from jaxds.io.read.names import label_key, plain
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

FILE = "_file"  # the column that names each row's file, where several are read together
_START_TIME = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")
_UPLOAD = re.compile(r"^/data/upload/\d+/[0-9a-f]{8}-")  # Label Studio adds this to a file's name
# In JSON-MIN and CSV nothing marks the questions, but these fields are Label Studio's own.
_OWN = "id|annotator|annotation_id|(created|updated)_at|lead_time|agreement|was_cancelled|history"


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
