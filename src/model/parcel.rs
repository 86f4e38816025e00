//! `rpc.MessageSequence`: typed values, read back in the order written.

use serde::{Deserialize, Serialize};

use super::{Code, Error, Result};

const MAX_STRING_UNITS: usize = 40_960;
const MAX_BYTES: usize = 8 << 20;
const MAX_REQUEST_CODE: u32 = 16_777_215;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Item {
    Byte(i8),
    Short(i16),
    Char(u16),
    Int(i32),
    Long(i64),
    /// The bits, high word first: JSON has no NaN, and JavaScript no 64-bit integer in JSON.
    Double([u32; 2]),
    Boolean(bool),
    String(String),
    ByteArray(
        #[serde(with = "packed")]
        #[cfg_attr(feature = "typescript", ts(as = "String"))]
        Vec<u8>,
    ),
    ShortArray(
        #[serde(with = "packed")]
        #[cfg_attr(feature = "typescript", ts(as = "String"))]
        Vec<i16>,
    ),
    CharArray(
        #[serde(with = "packed")]
        #[cfg_attr(feature = "typescript", ts(as = "String"))]
        Vec<u16>,
    ),
    IntArray(
        #[serde(with = "packed")]
        #[cfg_attr(feature = "typescript", ts(as = "String"))]
        Vec<i32>,
    ),
    LongArray(
        #[serde(with = "packed")]
        #[cfg_attr(feature = "typescript", ts(as = "String"))]
        Vec<i64>,
    ),
    /// The bits of each, so that a NaN equals itself.
    DoubleArray(
        #[serde(with = "packed")]
        #[cfg_attr(feature = "typescript", ts(as = "String"))]
        Vec<u64>,
    ),
    BooleanArray(
        #[serde(with = "packed")]
        #[cfg_attr(feature = "typescript", ts(as = "String"))]
        Vec<bool>,
    ),
    StringArray(Vec<String>),
    InterfaceToken(String),
}

/// An array as its little-endian bytes in Base64. As JSON numbers, a full sequence would exceed the message size limit.
mod packed {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub trait Element<const SIZE: usize>: Copy {
        fn encode(self) -> [u8; SIZE];
        fn decode(bytes: [u8; SIZE]) -> Self;
    }

    macro_rules! implement_element {
        ($($number:ty),*) => {$(
            impl Element<{ size_of::<$number>() }> for $number {
                fn encode(self) -> [u8; size_of::<$number>()] {
                    self.to_le_bytes()
                }

                fn decode(bytes: [u8; size_of::<$number>()]) -> Self {
                    Self::from_le_bytes(bytes)
                }
            }
        )*};
    }
    implement_element!(u8, i16, u16, i32, i64, u64);

    impl Element<1> for bool {
        fn encode(self) -> [u8; 1] {
            [self.into()]
        }

        fn decode([byte]: [u8; 1]) -> Self {
            byte != 0
        }
    }

    pub fn serialize<S: Serializer, T: Element<SIZE>, const SIZE: usize>(
        elements: &[T],
        out: S,
    ) -> Result<S::Ok, S::Error> {
        let chunks = Vec::from_iter(elements.iter().map(|element| element.encode()));
        out.serialize_str(&STANDARD.encode(chunks.as_flattened()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: Element<SIZE>, const SIZE: usize>(
        input: D,
    ) -> Result<Vec<T>, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(input)?).map_err(de::Error::custom)?;
        match bytes.as_chunks::<SIZE>() {
            (chunks, []) => Ok(chunks.iter().copied().map(T::decode).collect()),
            _ => Err(de::Error::custom(format!("the array's size is not a multiple of {SIZE} bytes"))),
        }
    }
}

impl Item {
    pub fn double(value: f64) -> Item {
        Item::Double([(value.to_bits() >> 32) as u32, value.to_bits() as u32])
    }

    pub fn as_double(&self) -> Option<f64> {
        let Item::Double([high, low]) = *self else { return None };
        Some(f64::from_bits(u64::from(high) << 32 | u64::from(low)))
    }

    /// The number of bytes that the item counts against `MAX_BYTES`.
    fn compute_size(&self) -> Result<usize> {
        let compute_string_size = |text: &String| match text.encode_utf16().count() {
            units @ ..MAX_STRING_UNITS => Ok(4 + 2 * units),
            _ => Err(Error::invalid(format!("a string must be under {MAX_STRING_UNITS} UTF-16 units"))),
        };
        match self {
            Item::Byte(_) | Item::Short(_) | Item::Char(_) | Item::Int(_) | Item::Boolean(_) => Ok(4),
            Item::Long(_) | Item::Double(_) => Ok(8),
            Item::String(text) | Item::InterfaceToken(text) => compute_string_size(text),
            Item::ByteArray(bytes) => Ok(4 + bytes.len()),
            Item::ShortArray(elements) => Ok(4 + size_of_val(&elements[..])),
            Item::CharArray(elements) => Ok(4 + size_of_val(&elements[..])),
            Item::IntArray(elements) => Ok(4 + size_of_val(&elements[..])),
            Item::LongArray(elements) => Ok(4 + size_of_val(&elements[..])),
            Item::DoubleArray(elements) => Ok(4 + size_of_val(&elements[..])),
            Item::BooleanArray(elements) => Ok(4 + size_of_val(&elements[..])),
            Item::StringArray(texts) => {
                texts.iter().try_fold(4, |size, text| Ok(size + compute_string_size(text)?))
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Item>", into = "Vec<Item>")]
pub struct Parcel {
    items: Vec<Item>,
    size: usize,
    next: usize,
}

impl Parcel {
    pub fn write(&mut self, item: Item) -> Result<()> {
        let size = self.size + item.compute_size()?;
        if size > MAX_BYTES {
            return Err(
                Code::SequenceWrite.with_detail(format!("a sequence holds at most {MAX_BYTES} bytes"))
            );
        }
        self.size = size;
        self.items.push(item);
        Ok(())
    }

    /// Consumes the next item if `extract` accepts it; otherwise the read position does not move.
    pub fn read<T>(&mut self, extract: impl FnOnce(&Item) -> Option<T>) -> Result<T> {
        let position = self.next + 1;
        let create_error =
            |cause| Code::SequenceRead.with_detail(format!("cannot read item {position}: {cause}"));
        let Some(item) = self.items.get(self.next) else {
            return Err(create_error(format!("nothing is left after {} items", self.items.len())));
        };
        let value =
            extract(item).ok_or_else(|| create_error(format!("its type is {}", <&str>::from(item))))?;
        self.next += 1;
        Ok(value)
    }
}

impl TryFrom<Vec<Item>> for Parcel {
    type Error = Error;

    fn try_from(items: Vec<Item>) -> Result<Parcel> {
        let mut parcel = Parcel::default();
        items.into_iter().try_for_each(|item| parcel.write(item))?;
        Ok(parcel)
    }
}

impl From<Parcel> for Vec<Item> {
    fn from(parcel: Parcel) -> Self {
        parcel.items
    }
}

/// One `sendMessageRequest`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct RpcRequest {
    pub code: u32,
    #[cfg_attr(feature = "typescript", ts(as = "Vec<Item>"))]
    pub data: Parcel,
}

impl RpcRequest {
    pub fn check(&self) -> Result<()> {
        super::command::check_range("code", self.code.into(), 1, MAX_REQUEST_CODE.into())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct RpcReply {
    /// What `onRemoteMessageRequest` returned.
    pub handled: bool,
    #[cfg_attr(feature = "typescript", ts(as = "Vec<Item>"))]
    pub reply: Parcel,
}
