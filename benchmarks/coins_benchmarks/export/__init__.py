"""Games as conversations, to fine-tune a language model on."""

from coins_benchmarks.export.rows import Exported
from coins_benchmarks.export.sources import export_teacher, export_tournament

__all__ = ["Exported", "export_teacher", "export_tournament"]
