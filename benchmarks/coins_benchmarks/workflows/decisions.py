"""A study's decisions as a data frame, or as a file for other tools."""

from pathlib import Path
from typing import TYPE_CHECKING

from coins_benchmarks.storage.folder import EPISODES
from coins_benchmarks.workflows.studies import open_folder
from coins_env import CoinsError
from coins_env.support.errors import check_flag, require_extra
from coins_env.support.files import AnyPath, check_writable, replacing
from coins_env.support.text import spreadsheet_text

if TYPE_CHECKING:
    import pandas as pd


def decisions(folder: AnyPath, *, everyone: bool = False) -> "pd.DataFrame":
    """Return a pandas frame with a row for each decision of a model in a study's finished games.

    With `everyone`, scripts and networks have rows too. A row joins the entrant's factors, the
    state, the move and the reply. Rows that share a reply have one `reply_id`, and only the first
    of them has its `cost`. Nothing is bought or written. It needs the `tables` extra.
    """
    require_extra("tables", "pandas", "pyarrow")
    from coins_benchmarks.analysis.decision_table import decision_table

    return decision_table(open_folder(folder), check_flag("everyone", everyone))


def write_decisions(folder: Path, out: Path, everyone: bool) -> int:
    """Write a study's decisions as CSV or Parquet, by the file's ending. Return how many."""
    ending = out.suffix.lower()
    if ending not in (".csv", ".parquet"):
        raise CoinsError(f"Cannot write {out}: its name must end in .csv or .parquet.")
    if out.expanduser().resolve() == (folder.expanduser() / EPISODES).resolve():
        raise CoinsError(f"{out} is one of the study's own files: choose another name.")
    check_writable(out)
    table = decisions(folder, everyone=everyone)
    with replacing(out) as draft:
        if ending == ".parquet":
            table.to_parquet(draft, index=False)
        else:
            _without_formulas(table).to_csv(draft, index=False)
    return len(table)


def _without_formulas(table: "pd.DataFrame") -> "pd.DataFrame":
    """Return the table with a `'` before each text that a spreadsheet would run as a formula."""
    for column in table.select_dtypes(["object", "string"]):
        table[column] = table[column].astype("string").map(spreadsheet_text, na_action="ignore")
    return table
