//! The name of a permission in a grant.

use abilitykit::model::{Error, Result, permission};

use crate::spelling;

/// Returns the full name. Apps may define their own permissions, so a full name is not checked for typos.
pub fn parse_permission(argument: &str) -> Result<String> {
    if argument.is_empty() || argument.contains([',', ' ']) {
        return Err(Error::invalid(format!(
            "{argument:?} is not a permission; pass each as a separate argument"
        )));
    }
    let name = permission::expand_permission_name(argument);
    match spelling::suggest_name(&name, &permission::KNOWN).filter(|_| name != argument) {
        Some(suggestion) => {
            Err(Error::invalid(format!("there is no permission {argument}; did you mean {suggestion}?")))
        }
        None => Ok(name),
    }
}
