//! How the broker was started.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Started by a client's first call; exits when idle.
    OnDemand,
    Foreground,
    /// Run by root, for every user.
    System,
}
