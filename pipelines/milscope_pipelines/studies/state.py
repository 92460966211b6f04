"""What one step of a study hands to the next on the service: typed JSON, with its arrays in safetensors.

Paths within the data folder are stored relative to it, so a study goes on where a backup is restored.
"""

import json
from functools import cached_property
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Generic, TypeVar, get_args

import numpy as np
import safetensors.numpy
import shapely
from pydantic import ConfigDict, GetCoreSchemaHandler, GetPydanticSchema, TypeAdapter
from pydantic_core import CoreSchema, core_schema, to_jsonable_python

from milscope.cohorts.samples import Entry
from milscope.errors import ErrorCode, MilscopeError
from milscope.storage.atomic import naming_a_full_disk

# Raise it when a class that is handed on changes. A study that is under way is then retried.
STATE_VERSION = 1
_TAG = "\0"  # the key that marks a value for which JSON has no type. No name can hold it.
Value = TypeVar("Value")


def _as_pairs(mapping: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    pairs = handler.generate_schema(list[tuple[get_args(mapping)]])  # type: ignore[misc]
    listed = core_schema.plain_serializer_function_ser_schema(lambda it: [*it.items()], return_schema=pairs)
    return core_schema.no_info_after_validator_function(dict, pairs, serialization=listed)


ByEntry = Annotated[dict[Entry, Value], GetPydanticSchema(_as_pairs)]  # JSON's keys can only be text


class StateFile(Generic[Value]):
    def __init__(self, name: str, kind: type[Value]) -> None:
        self._name = name
        self._listed: Any = GenericAlias(list, kind)  # pydantic takes no config for a bare dataclass

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._listed, config=ConfigDict(arbitrary_types_allowed=True))

    def save(self, value: Value, folder: Path, data_dir: Path) -> None:
        arrays: dict[str, Any] = {}

        def encode(item: object) -> object:
            if isinstance(item, np.ndarray | bytes):
                is_bytes, key = isinstance(item, bytes), str(len(arrays))
                arrays[key] = np.ascontiguousarray(np.frombuffer(item, np.uint8) if is_bytes else item)
                return {_TAG: ["bytes" if is_bytes else "array", key]}
            if isinstance(item, Path):
                path = item.relative_to(data_dir) if item.is_relative_to(data_dir) else item
                return {_TAG: ["path", str(path)]}
            if isinstance(item, shapely.Geometry):
                return {_TAG: ["shape", shapely.to_wkb(item, hex=True)]}
            return item.item() if isinstance(item, np.generic) else to_jsonable_python(item)

        [fields] = self._adapter.dump_python([value])
        with naming_a_full_disk():
            text = json.dumps({"version": STATE_VERSION, "state": fields}, default=encode)
            (folder / f"{self._name}.json").write_text(text, encoding="utf-8")
            (folder / f"{self._name}.safetensors").write_bytes(safetensors.numpy.save(arrays))

    def load(self, folder: Path, data_dir: Path) -> Value:
        def decode(item: dict[str, Any]) -> object:
            match item.get(_TAG):
                case ["array", key]:
                    return arrays[key]
                case ["bytes", key]:
                    return arrays[key].tobytes()
                case ["path", path]:
                    return data_dir / path
                case ["shape", wkb]:
                    return shapely.from_wkb(wkb)
            return item

        try:
            arrays = safetensors.numpy.load_file(folder / f"{self._name}.safetensors")
            saved = json.loads((folder / f"{self._name}.json").read_bytes(), object_hook=decode)
        except FileNotFoundError:
            saved = {}
        if saved.get("version") != STATE_VERSION:
            message = "The study's working files are gone, or are another release's. Retry it."
            raise MilscopeError(ErrorCode.CONFLICT, message)
        value: Value = self._adapter.validate_python([saved["state"]])[0]
        return value
