//! Finds the uses of `Intl` that `kits/lazy` rejects at run time, where the source shows them as literals.

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit_bundle::Source;
use oxc::ast::ast::{Argument, CallExpression, Expression, NewExpression};
use oxc::ast_visit::{VisitJs, walk_js};
use oxc::span::GetSpan;

use crate::compiler::parse_module;

const SUPPORTED_LOCALES: &[&str] =
    &["default", "zh", "zh-cn", "zh-hans", "zh-hans-cn", "en", "en-us", "en-latn-us"];
const LOCALE_METHODS: &[&str] = &["toLocaleString", "toLocaleDateString", "toLocaleTimeString"];
const FORMAT_CLASSES: &[&str] = &["DateTimeFormat", "NumberFormat"];
const UNSUPPORTED_CLASSES: &[&str] =
    &["RelativeTimeFormat", "PluralRules", "ListFormat", "DisplayNames", "Segmenter", "Locale"];

pub fn find_unsupported_uses(source: &Source) -> Vec<Diagnostic> {
    let mut checker = LocaleChecker { source, warnings: Vec::new() };
    if let Ok(program) = parse_module(&Default::default(), &source.text) {
        checker.visit_program(&program);
    }
    checker.warnings
}

struct LocaleChecker<'s> {
    source: &'s Source,
    warnings: Vec<Diagnostic>,
}

impl LocaleChecker<'_> {
    fn check_call(&mut self, callee: &Expression, arguments: &[Argument]) {
        let Some(member) = callee.as_member_expression() else { return };
        let Some(name) = member.static_property_name().map(|name| name.display().to_string()) else { return };
        let is_intl_class =
            |classes: &[&str]| member.object().is_specific_id("Intl") && classes.contains(&&*name);
        if is_intl_class(UNSUPPORTED_CLASSES) {
            self.add_warning(callee.span().start, &format!("Intl.{name}"));
        } else if (is_intl_class(FORMAT_CLASSES) || LOCALE_METHODS.contains(&&*name))
            && let Some(Argument::StringLiteral(literal)) = arguments.first()
            && let locale = literal.value.display().to_string()
            && !SUPPORTED_LOCALES.contains(&&*locale.to_lowercase())
        {
            self.add_warning(literal.span.start + 1, &locale);
        }
    }

    fn add_warning(&mut self, offset: u32, subject: &str) {
        let message = format!(
            "{subject} is not available here, and using it throws 801; dates and numbers support zh-CN and en-US"
        );
        self.warnings.push(self.source.at(offset as usize, Severity::Warning, message));
    }
}

impl<'a> VisitJs<'a> for LocaleChecker<'_> {
    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        self.check_call(&call.callee, &call.arguments);
        walk_js::walk_call_expression(self, call);
    }

    fn visit_new_expression(&mut self, call: &NewExpression<'a>) {
        self.check_call(&call.callee, &call.arguments);
        walk_js::walk_new_expression(self, call);
    }
}
