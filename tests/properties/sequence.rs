//! `MessageSequence`.

use abilitykit::model::Code;
use abilitykit::model::parcel::{Item, Parcel};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::invariants::sequence::check;
use crate::seeded::{create_config, mutate_bytes};

fn arbitrary_item() -> impl Strategy<Value = Item> {
    prop_oneof![
        any::<i8>().prop_map(Item::Byte),
        any::<i16>().prop_map(Item::Short),
        any::<u16>().prop_map(Item::Char),
        any::<i32>().prop_map(Item::Int),
        any::<i64>().prop_map(Item::Long),
        any::<f64>().prop_map(Item::double),
        any::<bool>().prop_map(Item::Boolean),
        any::<String>().prop_map(Item::String),
        vec(any::<u8>(), 0..8).prop_map(Item::ByteArray),
        vec(any::<i16>(), 0..8).prop_map(Item::ShortArray),
        vec(any::<u16>(), 0..8).prop_map(Item::CharArray),
        vec(any::<i32>(), 0..8).prop_map(Item::IntArray),
        vec(any::<i64>(), 0..8).prop_map(Item::LongArray),
        vec(any::<u64>(), 0..8).prop_map(Item::DoubleArray),
        vec(any::<bool>(), 0..8).prop_map(Item::BooleanArray),
        vec(any::<String>(), 0..3).prop_map(Item::StringArray),
        any::<String>().prop_map(Item::InterfaceToken),
    ]
}

fn encode_items(items: Vec<Item>) -> Vec<u8> {
    serde_json::to_vec(&Parcel::try_from(items).unwrap()).unwrap()
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn what_is_written_is_received(items in vec(arbitrary_item(), 0..12)) {
        prop_assert_eq!(Vec::from(serde_json::from_slice::<Parcel>(&encode_items(items.clone()))?), items);
    }

    #[test]
    fn a_double_keeps_every_bit(number in prop::num::f64::ANY | prop::num::f64::SIGNALING_NAN) {
        let mut received: Parcel = serde_json::from_slice(&encode_items(vec![Item::double(number)]))?;
        prop_assert_eq!(received.read(Item::as_double)?.to_bits(), number.to_bits());
    }

    #[test]
    fn a_write_that_does_not_fit_changes_nothing(free_bytes in 0..16usize, length in 0..16usize) {
        let mut parcel = Parcel::try_from(vec![Item::ByteArray(vec![0; (8 << 20) - 4 - free_bytes])])?;
        let fits = 4 + length <= free_bytes;
        let written = parcel.write(Item::ByteArray(vec![0; length])).map_err(|error| error.code);
        prop_assert_eq!(written, if fits { Ok(()) } else { Err(Code::SequenceWrite) });
        prop_assert_eq!(parcel.write(Item::Int(0)).is_ok(), free_bytes >= if fits { 8 + length } else { 4 });
    }

    #[test]
    fn mutated_sequences_keep_the_invariants(bytes in mutate_bytes(vec(arbitrary_item(), 0..6).prop_map(encode_items))) {
        check(&bytes);
    }
}

#[test]
fn a_received_string_is_limited_in_utf_16_units() {
    let receive = |text: String| serde_json::from_str::<Parcel>(&format!(r#"[{{"String":"{text}"}}]"#));
    assert!(receive("😀".repeat(20_479) + "中").is_ok());
    assert!(receive("😀".repeat(20_480)).unwrap_err().to_string().contains("under 40960"));
}
