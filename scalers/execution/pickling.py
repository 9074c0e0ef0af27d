"""Pickling for workers that lack the files in which users defined their own steps."""

import inspect
import io
import sys
import threading
import types
import uuid
from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import cloudpickle
import msgspec

_lock = threading.RLock()

# A class that is unpickled again, or where it was defined, must be the same class.
_id_of_class: WeakKeyDictionary[type, str] = WeakKeyDictionary()
_class_of_id: WeakValueDictionary[str, type] = WeakValueDictionary()


def dumps(value: Any) -> bytes:
    """As `cloudpickle.dumps`, but a user's subclass of a class of ours always goes with its code."""
    file = io.BytesIO()
    with _lock, ExitStack() as registrations:
        _Pickler(file, registrations).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, registrations: ExitStack) -> None:
        super().__init__(file)
        self._registrations = registrations

    def reducer_override(self, value: Any) -> Any:
        if _is_users_subclass(value):
            module = sys.modules.get(value.__module__)
            if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self._registrations.callback(cloudpickle.unregister_pickle_by_value, module)
            if issubclass(value, msgspec.Struct):
                return _reduce_struct_class(value)
        return super().reducer_override(value)


def _is_users_subclass(value: Any) -> bool:
    if not isinstance(value, type):
        return False
    is_ours = [str(base.__module__).partition(".")[0] == "scalers" for base in value.__mro__]
    return any(is_ours) and not is_ours[0]


def _reduce_struct_class(cls: Any) -> tuple[Any, ...]:
    """cloudpickle makes an empty class and then fills it, but a Struct's fields and tag cannot be added."""
    class_id = _id_of_class.setdefault(cls, uuid.uuid4().hex)
    _class_of_id[class_id] = cls
    fields = [field for field in msgspec.structs.fields(cls) if field.name in inspect.get_annotations(cls)]
    namespace = {
        "__module__": cls.__module__,
        "__annotations__": {field.name: field.type for field in fields},
    }
    for field in fields:
        if field.default is not msgspec.NODEFAULT:
            namespace[field.name] = field.default
    factories = {field.name: field.default_factory for field in fields if callable(field.default_factory)}
    made_by_msgspec = {*cls.__struct_fields__, "__slots__", "__match_args__", "__annotations__", "__hash__"}
    # Methods may refer to the class, so they are set once it exists.
    attributes = {
        name: attribute
        for name, attribute in vars(cls).items()
        if name not in made_by_msgspec and not name.startswith(("__struct_", "__msgspec_", "__annotate"))
    }
    arguments = (class_id, cls.__name__, cls.__bases__, namespace, factories, cls.__struct_config__.tag)
    return _make_struct_class, arguments, attributes, None, None, _set_attributes


def _make_struct_class(
    class_id: str, name: str, bases: tuple[type, ...], namespace: Any, factories: Any, tag: Any
) -> type:
    with _lock:
        cls = _class_of_id.get(class_id)
        if cls is None:
            for field, factory in factories.items():
                namespace[field] = msgspec.field(default_factory=factory)
            keywords = {"tag": tag, "kw_only": True}
            cls = types.new_class(name, bases, keywords, lambda body: body.update(namespace))
            _class_of_id[class_id], _id_of_class[cls] = cls, class_id
        return cls


def _set_attributes(cls: type, attributes: dict[str, Any]) -> None:
    for name, attribute in attributes.items():
        if name not in vars(cls):
            setattr(cls, name, attribute)
