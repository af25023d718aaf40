"""Read the tables of all files and sheets as one."""

from dataclasses import replace

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.advice import SeveralQuestions, Unclear
from jaxds.io.read.build import join_sources
from jaxds.io.read.doubts import check_in_tasks
from jaxds.io.read.layouts import find_answers
from jaxds.io.read.options import Options
from jaxds.io.read.records import unnest_table
from jaxds.io.read.reshaping import with_lists_paired
from jaxds.io.read.stacking import stack, with_file_as_worker
from jaxds.io.read.table import Answers, Table
from jaxds.notes.phrases import flag
from jaxds.notes.reading import chosen_sheet


def find_all(sources: list[list[Table]], options: Options) -> Answers:
    """Each source is the tables of one file."""
    sources = [
        [with_lists_paired(unnest_table(table, options), options) for table in tables]
        for tables in sources
    ]
    if (joined := stack(sources, options)) is not None:
        answers = find_answers(joined, options)
    else:
        if len(sources) > 1:
            sources = [[with_file_as_worker(table, options) for table in x] for x in sources]
        answers = join_sources([_in_one_sheet(tables, options) for tables in sources])
    check_in_tasks(answers, options)
    return answers


def _in_one_sheet(tables: list[Table], options: Options) -> Answers:
    """Read the one table that holds labels."""
    if len(tables) == 1:
        return find_answers(tables[0], options)
    named = [table for table in tables if columns.count_roles(table.names, options) == 3]
    found, errors = {}, {}
    for table in sorted(named or tables, key=lambda table: -table.height * len(table.names)):
        try:
            found[table.sheet] = find_answers(table, options)
        except InputError as error:
            errors[table.sheet] = error
    asked = [sheet for sheet, error in errors.items() if isinstance(error, SeveralQuestions)]
    if len(found) == 1 and (named or not asked):
        (answers,) = found.values()
        return replace(answers, notes=[chosen_sheet(answers.source), *answers.notes])
    if not found and len(asked) < 2:
        raise errors[asked[0]] if asked else _in_sheet(*next(iter(errors.items())))
    sources = [table.source for table in tables if table.sheet in [*found, *asked]]
    raise Unclear(
        f"the labels could be in {' or in '.join(sources)}. Choose with {flag('sheet', 'NAME')}.",
        [{"sheet": sheet} for sheet in [*found, *asked]],
    )


def _in_sheet(sheet: str | None, error: InputError) -> Unclear:
    choices = [{"sheet": sheet, **choice} for choice in getattr(error, "choices", ())]
    return Unclear(f"{error} For another sheet, use {flag('sheet', 'NAME')}.", choices)
