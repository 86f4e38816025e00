//! A `MessageSequence` that is accepted can be sent on, and gives each of its values once, in order.

use abilitykit::model::Code;
use abilitykit::model::parcel::{Item, Parcel};

pub fn check(bytes: &[u8]) {
    let Ok(mut parcel) = serde_json::from_slice::<Parcel>(bytes) else { return };
    assert_eq!(serde_json::from_slice::<Parcel>(&serde_json::to_vec(&parcel).unwrap()).unwrap(), parcel);
    for item in serde_json::from_slice::<Vec<Item>>(bytes).unwrap() {
        // A read of the wrong type takes nothing.
        assert_eq!(parcel.read(|_| None::<()>).unwrap_err().code, Code::SequenceRead);
        assert_eq!(parcel.read(|next| Some(next.clone())), Ok(item));
    }
    assert_eq!(parcel.read(|_| Some(())).unwrap_err().code, Code::SequenceRead);
}
