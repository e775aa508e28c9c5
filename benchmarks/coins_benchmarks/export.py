"""Games as conversations, to fine-tune a language model on."""

from coins_benchmarks.workflows.export import export_teacher, export_tournament
from coins_benchmarks.workflows.export_files import Exported

__all__ = ["Exported", "export_teacher", "export_tournament"]
