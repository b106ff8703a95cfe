"""The tables of docs/gate.md, from the code."""

from agent.verify import aar, archive, elf
from agent.verify.rules import all_rules


def _cell(text):
    return text.replace("<", "&lt;").replace("*", "\\*") if "`" not in text else text


def generated():
    limits = {
        "Unpacked size, JARs' contents included": f"{archive.MAX_UNPACKED >> 30} GiB",
        "One entry": f"{archive.MAX_ENTRY >> 30} GiB",
        "Entries, JARs' included": f"{archive.MAX_ENTRIES:,}",
        "One zip directory": f"{archive.MAX_DIRECTORY >> 20} MiB",
        "JARs within JARs, counting the AAR": f"{archive.MAX_NESTING} deep",
        "One class, manifest or other metadata file": f"{archive.MAX_DOCUMENT >> 20} MiB",
        "All metadata files": f"{aar.MAX_DOCUMENT_BYTES >> 20} MiB",
        "All classes": f"{aar.MAX_CLASS_BYTES >> 20} MiB",
        "The API, as a name and 100 bytes for each member": f"{aar.MAX_API_BYTES >> 20} MiB",
        "Files under `jni/`, and Prefab's shared libraries": f"{aar.MAX_LIBRARIES:,}",
        "`native` methods": f"{aar.MAX_NATIVE_METHODS:,}",
        "All dynamic symbols": f"{aar.MAX_TOTAL_SYMBOLS:,}",
        "Dynamic symbols of one library (`ELF-HEADER`)": f"{elf.MAX_SYMBOLS:,}",
    }
    lines = [
        "\n## Size limits\n",
        "An AAR past one of these is refused under `AAR-SHAPE`.\n",
        "| What | At most |\n|---|---|",
        *(f"| {what} | {limit} |" for what, limit in limits.items()),
        "\n## Rules\n",
        "| Rule | Severity | Fires when | Fix |\n|---|---|---|---|",
        *(
            f"| `{rule.id}` | {rule.gate.value} | {rule.description} | {_cell(rule.fix)} |"
            for rule in all_rules()
        ),
    ]
    return "\n".join(lines) + "\n"
