"""A plan together with its device, as a file has it and as the daemon takes it."""

import io
import json
import os
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from dataplane import LateenError, Settings
from dataplane.loading import configuration
from dataplane.loading.configuration import FORMAT_KEY
from dataplane.output import whole_file
from dataplane.planner import device_files
from dataplane.planner.device import NEWEST_FORMAT, Device
from dataplane.planner.plan import Plan


class Planned(Settings):
    plan: Plan
    device: Device

    @classmethod
    def read(cls, path: Path) -> "Planned":
        plan = read_plan(path)
        return cls(plan=plan, device=device_files.find(plan.device, path.parent))

    @classmethod
    def of_json(cls, text: str) -> "Planned | None":
        """No text is no plan."""
        if not text:
            return None
        content = configuration.parse_object("plan_json", text)
        configuration.check_version(content.pop(FORMAT_KEY, 1), NEWEST_FORMAT, "the plan")
        return configuration.check_file(cls, content, "plan_json")

    def as_json(self) -> str:
        version = max(self.plan.version, self.device.version)
        return json.dumps({FORMAT_KEY: version} | document_of(self))


def read_plan(path: Path) -> Plan:
    return configuration.check_file(Plan, configuration.read_file(path, NEWEST_FORMAT), path)


def document_of(part: Settings) -> dict[str, Any]:
    return part.model_dump(mode="json", exclude_none=True)


def save_plan(plan: Plan, path: Path) -> None:
    if device_files.is_path(plan.device):
        from_there = os.path.relpath(plan.device, path.parent)
        plan = plan.model_copy(
            update={"device": from_there if device_files.is_path(from_there) else f"./{from_there}"}
        )
    heading = "A plan by `lateen plan`. Edit it, and evaluate it with --plan."
    save(document_of(plan), path, heading, plan.version)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LateenError(f"cannot make the folder {folder}: {error.strerror}") from None


def save(document: dict[str, Any], path: Path, heading: str, version: int = 1) -> None:
    document = {FORMAT_KEY: version} | document
    if path.suffix.lower() == ".json":
        text = json.dumps(document, indent=2)
    else:
        yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
        yaml.sort_base_mapping_type_on_output, yaml.width = False, 120  # type: ignore[assignment]
        yaml.dump(document, stream)
        text = f"# {heading}\n{stream.getvalue()}"
    make_folder(path.parent)
    with whole_file(str(path)) as file:
        file.write(text.encode())
