//! Notifications of changes to apps, cards and skills.

use serde::{Deserialize, Serialize};

/// What to watch; combine with `|`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
#[repr(u32)]
pub enum WatchTopic {
    Apps = 1,
    Cards = 2,
    Skills = 4,
}

pub const ALL_TOPICS: u32 = WatchTopic::Apps as u32 | WatchTopic::Cards as u32 | WatchTopic::Skills as u32;

/// What a watch reports.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
#[repr(u32)]
pub enum WatchEventType {
    /// Events may have been missed, as after a restart of the broker. List again what is watched.
    Reset = 0,
    AppInstalled = 1,
    /// Its code, grants, settings or clones have changed.
    AppUpdated = 2,
    AppUninstalled = 3,
    /// A card of the bundle was written or deleted, or an app with agents was installed or removed.
    CardsChanged = 4,
    /// An app with a skill that the caller can see was installed or removed.
    SkillsChanged = 5,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct WatchEvent {
    pub r#type: WatchEventType,
    /// Empty for `reset`.
    pub bundle_name: String,
}

impl WatchTopic {
    pub fn is_in(self, topics: u32) -> bool {
        topics & self as u32 != 0
    }
}

impl WatchEvent {
    pub const RESET: WatchEvent = WatchEvent { r#type: WatchEventType::Reset, bundle_name: String::new() };

    pub fn belongs_to(&self, topics: u32) -> bool {
        use WatchEventType::*;
        match self.r#type {
            Reset => true,
            AppInstalled | AppUpdated | AppUninstalled => WatchTopic::Apps.is_in(topics),
            CardsChanged => WatchTopic::Cards.is_in(topics),
            SkillsChanged => WatchTopic::Skills.is_in(topics),
        }
    }
}
