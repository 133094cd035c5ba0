//! Reading values that another writer may have given any shape.

use serde::{
    Deserialize, Deserializer,
    de::{
        IgnoredAny, MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};
use serde_json::Value;
use std::{fmt, marker::PhantomData};

/// Reads a value of the wrong shape as `None`.
pub(super) fn lenient<'de, D: Deserializer<'de>, V: Deserialize<'de>>(
    from: D,
) -> Result<Option<V>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Lenient<V> {
        Readable(V),
        Other(IgnoredAny),
    }

    Ok(match Lenient::deserialize(from)? {
        Lenient::Readable(value) => Some(value),
        Lenient::Other(_) => None,
    })
}

/// A type that is read from a value of any shape. It reads its own shape itself, and gets any other as JSON.
///
/// An untagged enum would do the same, but copies all that it reads first, and conditions are read very often.
pub(super) trait AnyShape: Sized {
    fn from_other(value: Value) -> Self;

    fn from_map<'de, A: MapAccess<'de>>(map: A) -> Result<Self, A::Error> {
        Value::deserialize(MapAccessDeserializer::new(map)).map(Self::from_other)
    }

    fn from_seq<'de, A: SeqAccess<'de>>(seq: A) -> Result<Self, A::Error> {
        Value::deserialize(SeqAccessDeserializer::new(seq)).map(Self::from_other)
    }

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(AnyShapeVisitor(PhantomData))
    }
}

struct AnyShapeVisitor<T>(PhantomData<T>);

macro_rules! visit_scalars {
    ($($visit:ident($type_:ty)),*) => {$(
        fn $visit<E>(self, value: $type_) -> Result<T, E> {
            Ok(T::from_other(value.into()))
        }
    )*};
}

impl<'de, T: AnyShape> Visitor<'de> for AnyShapeVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<T, E> {
        Ok(T::from_other(Value::Null))
    }

    fn visit_none<E>(self) -> Result<T, E> {
        Ok(T::from_other(Value::Null))
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<T, D::Error> {
        T::read(from)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::from_map(map)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<T, A::Error> {
        T::from_seq(seq)
    }
}
