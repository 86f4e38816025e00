//! Locale-aware string comparison, for `localeCompare` and `Intl.Collator`.

use icu_collator::Collator;
use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_locale_core::Locale;
use rquickjs::{Ctx, Exception, Function, Result};

use crate::values::to_well_formed;

/// `tag` carries the `numeric`, `collation` and `caseFirst` options as `-u-` keywords.
pub fn create_comparator<'js>(
    ctx: Ctx<'js>,
    tag: String,
    sensitivity: String,
    ignores_punctuation: bool,
) -> Result<Function<'js>> {
    let throw_error =
        |cause: String| Exception::throw_range(&ctx, &format!("cannot sort for {tag}: {cause}"));
    let locale = Locale::try_from_str(&tag).map_err(|cause| throw_error(cause.to_string()))?;
    let mut options = CollatorOptions::default();
    options.strength = Some(match sensitivity.as_str() {
        "base" | "case" => Strength::Primary,
        "accent" => Strength::Secondary,
        "variant" => Strength::Tertiary,
        other => return Err(throw_error(format!("unknown sensitivity {other:?}"))),
    });
    options.case_level = (sensitivity == "case").then_some(CaseLevel::On);
    options.alternate_handling = ignores_punctuation.then_some(AlternateHandling::Shifted);
    let collator =
        Collator::try_new(locale.into(), options).map_err(|cause| throw_error(cause.to_string()))?;
    Function::new(ctx, move |left: rquickjs::String, right: rquickjs::String| -> Result<i32> {
        Ok(collator.compare(&to_well_formed(&left)?, &to_well_formed(&right)?) as i32)
    })
}
