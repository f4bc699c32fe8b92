"""tf.train.Example as protobuf itself reads it, with no need for TensorFlow."""

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

# Maps are declared as the repeated entries that they are on the wire. Protobuf's runtimes disagree
# on a map entry with an unknown field: TensorFlow's keeps the entry, and Python's drops it.
_MESSAGES = {
    "BytesList": ["repeated bytes value"],
    "FloatList": ["repeated float value"],
    "Int64List": ["repeated int64 value"],
    "Feature": ["oneof BytesList bytes_list", "oneof FloatList float_list", "oneof Int64List ints"],
    "Entry": ["optional bytes key", "optional Feature value"],
    "Features": ["repeated Entry entries"],
    "Example": ["optional Features features"],
    "FeatureList": ["repeated Feature steps"],
    "ListEntry": ["optional bytes key", "optional FeatureList value"],
    "FeatureLists": ["repeated ListEntry entries"],
    "SequenceExample": ["optional Features features", "optional FeatureLists lists"],
}


def _describe(name, fields):
    text = 'oneof_decl {name: "kind"}' if name == "Feature" else ""
    for number, (label, kind, field) in enumerate(map(str.split, fields), 1):
        rule = "oneof_index: 0" if label == "oneof" else f"label: LABEL_{label.upper()}"
        kind = f"type: TYPE_{kind.upper()}" if kind.islower() else f'type_name: "{kind}"'
        text += f' field {{name: "{field}" number: {number} {rule} {kind}}}'
    return f'message_type {{name: "{name}" {text}}}'


_pool = descriptor_pool.DescriptorPool()
_pool.Add(
    text_format.Parse(
        'name: "example.proto" syntax: "proto3" '
        + " ".join(_describe(*item) for item in _MESSAGES.items()),
        descriptor_pb2.FileDescriptorProto(),
    )
)
Example = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Example"))
SequenceExample = message_factory.GetMessageClass(_pool.FindMessageTypeByName("SequenceExample"))


def feature_value(feature):
    kind = feature.WhichOneof("kind")
    if kind is None:
        return None
    values = list(getattr(feature, kind).value)
    if kind == "bytes_list":
        return values
    return np.array(values, np.float32 if kind == "float_list" else np.int64)


def protobuf_features(payload):
    """An Example's features, or None if protobuf refuses it."""
    try:
        entries = Example.FromString(payload).features.entries
        return {entry.key.decode(): feature_value(entry.value) for entry in entries}
    except (message.DecodeError, UnicodeDecodeError):
        return None


def protobuf_sequence(payload):
    """A SequenceExample's context and lists, or None if protobuf refuses it."""
    try:
        entries = SequenceExample.FromString(payload).lists.entries
        lists = {e.key.decode(): [feature_value(step) for step in e.value.steps] for e in entries}
    except (message.DecodeError, UnicodeDecodeError):
        return None
    context = protobuf_features(payload)
    return None if context is None else {"context": context, "feature_lists": lists}


def plain(value):
    """A form that `==` compares by type, dtype, shape and value, and where NaN equals NaN."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return (value.dtype.name, value.shape, repr(value.tolist()))
    return value


def varint(value, padding=0):
    value %= 2**64
    groups = [value >> shift & 0x7F for shift in range(0, value.bit_length() or 1, 7)]
    groups += [0] * padding
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def part(number, *bodies):
    """A length-delimited field."""
    body = b"".join(bodies)
    return varint(number << 3 | 2) + varint(len(body)) + body


def feature(values):
    """A Feature's bytes. The first value's type gives its kind."""
    if values is None:
        return b""
    if isinstance(values[0], bytes):
        return part(1, *(part(1, value) for value in values))
    if isinstance(values[0], float):
        return part(2, part(1, np.array(values, "<f4").tobytes()))
    return part(3, part(1, *map(varint, values)))


def entry(name, value):
    return part(1, part(1, name.encode()), part(2, value))


def example(**features):
    return part(1, *(entry(name, feature(values)) for name, values in features.items()))


def sequence_example(context, **lists):
    steps = {name: b"".join(part(1, feature(step)) for step in lists[name]) for name in lists}
    return example(**context) + part(2, *(entry(*item) for item in steps.items()))
