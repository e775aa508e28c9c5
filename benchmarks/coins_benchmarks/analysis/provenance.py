"""How a study's models were asked, which models answered, and what it all cost."""

from collections.abc import Mapping

from coins_benchmarks.analysis.factors import recorded_settings
from coins_benchmarks.analysis.figures import ModelProvenance, Provenance
from coins_benchmarks.analysis.summary import models_used
from coins_benchmarks.storage.folder import StudyFolder
from coins_benchmarks.study.buying import stored_spending
from coins_benchmarks.study.origins import Origins
from coins_benchmarks.study.plan import Plan
from coins_benchmarks.study.results import Table
from coins_env import __version__


def provenance(
    plan: Plan, played: Table, origins: Mapping[str, Origins], folder: StudyFolder
) -> Provenance:
    """Return a study's provenance. It holds no time, so that equal runs have equal figures."""
    uses = models_used(plan, played)
    stored = plan.to_manifest().players
    models = {
        name: ModelProvenance(
            settings=recorded_settings(stored[name]),
            served_models=dict(sorted(origins[name].served_models.items())),
            timeouts=origins[name].after_timeout,
        )
        for name in uses
    }
    prices = [use["dollars"] for use in uses.values() if use["dollars"] is not None]
    in_folder = stored_spending(folder.path)
    is_priced = in_folder.dollars > 0 or in_folder.bought > in_folder.unpriced
    return {
        "version": __version__,
        "models": models,
        "dollars": round(sum(prices), 9) if prices else None,
        "unpriced": sum(use["unpriced"] for use in uses.values()),
        "folder_dollars": round(in_folder.dollars, 9) if is_priced else None,
    }
