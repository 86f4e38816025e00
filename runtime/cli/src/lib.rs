//! Code shared by `abilitykit`, `abilitykit-a2a` and `ohos-arkTSScript`.

pub mod a2a_source;
pub mod exit;
pub mod protocol_detector;
pub mod validate;
