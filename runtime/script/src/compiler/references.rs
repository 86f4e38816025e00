//! The expressions in a module that decide how it is linked.

use std::collections::{BTreeSet, HashMap};

use oxc::ast::ast::{
    AssignmentExpression, BindingIdentifier, BindingPattern, CallExpression, Expression, IdentifierName,
    IdentifierReference, ImportExpression, MemberExpression, Program, StringLiteral, VariableDeclarator,
};
use oxc::ast_visit::{VisitJs, walk_js};
use oxc::semantic::{Scoping, SymbolFlags, SymbolId};

/// Besides `$1`, `$&` and the other names that start with `$`.
const REGEXP_STATICS: [&str; 5] = ["input", "lastMatch", "lastParen", "leftContext", "rightContext"];

#[derive(Default)]
pub struct References {
    /// The specifier of each `import()`; `None` for one that is computed.
    pub dynamic_imports: BTreeSet<Option<String>>,
    /// Every name that the module could read from the result of an `import()`. Empty if it has no `import()`.
    pub property_names: BTreeSet<String>,
    /// Whether it reads `RegExp.$1` or another legacy static property.
    pub reads_regexp_statics: bool,
    /// The names that it assigns to `exports`; `None` if it refers to neither `exports` nor `module.exports`.
    pub commonjs_exports: Option<BTreeSet<String>>,
    /// The identifiers that it uses and does not declare.
    pub global_names: Vec<String>,
    imported_members: HashMap<SymbolId, BTreeSet<String>>,
}

impl References {
    pub fn collect(program: &Program, scoping: &Scoping) -> References {
        let mut collector = ReferenceCollector { scoping, references: References::default() };
        collector.visit_program(program);
        let mut references = collector.references;
        references.global_names =
            scoping.root_unresolved_references().keys().map(|name| name.to_string()).collect();
        if !references.dynamic_imports.is_empty() {
            PropertyNameCollector(&mut references.property_names).visit_program(program);
        }
        references
    }

    /// The members that the module reads from the `import * as` binding `namespace`.
    pub fn list_namespace_members(&self, namespace: &BindingIdentifier) -> impl Iterator<Item = &String> {
        namespace.symbol_id.get().and_then(|symbol| self.imported_members.get(&symbol)).into_iter().flatten()
    }
}

struct ReferenceCollector<'s> {
    scoping: &'s Scoping,
    references: References,
}

impl ReferenceCollector<'_> {
    /// Records a read of `object[property]`. `property` is `None` if it is computed.
    fn record_member(&mut self, object: &Expression, property: Option<String>) {
        let Some(identifier) = object.get_identifier_reference() else { return };
        let reference = identifier.reference_id.get().map(|id| self.scoping.get_reference(id));
        match reference.and_then(|reference| reference.symbol_id()) {
            Some(symbol) if self.scoping.symbol_flags(symbol).contains(SymbolFlags::Import) => {
                self.references.imported_members.entry(symbol).or_default().extend(property);
            }
            None if identifier.name == "RegExp" => {
                self.references.reads_regexp_statics |=
                    property.is_none_or(|name| name.starts_with('$') || REGEXP_STATICS.contains(&&*name));
            }
            _ => {}
        }
    }

    fn get_commonjs_exports(&mut self) -> &mut BTreeSet<String> {
        self.references.commonjs_exports.get_or_insert_default()
    }
}

/// Compares names and not bindings, because a UMD wrapper receives `exports` as a parameter.
fn is_exports_object(expression: &Expression) -> bool {
    expression.is_specific_id("exports") || expression.is_specific_member_access("module", "exports")
}

fn get_property_name(member: &MemberExpression) -> Option<String> {
    member.static_property_name().map(|name| name.display().to_string())
}

impl<'a> VisitJs<'a> for ReferenceCollector<'_> {
    fn visit_identifier_reference(&mut self, identifier: &IdentifierReference<'a>) {
        if identifier.name == "exports" {
            self.get_commonjs_exports();
        }
    }

    fn visit_member_expression(&mut self, member: &MemberExpression<'a>) {
        if member.static_property_name().is_some_and(|name| name == "exports") {
            self.get_commonjs_exports();
        }
        self.record_member(member.object(), get_property_name(member));
        walk_js::walk_member_expression(self, member);
    }

    fn visit_variable_declarator(&mut self, declarator: &VariableDeclarator<'a>) {
        if let (BindingPattern::ObjectPattern(pattern), Some(object)) = (&declarator.id, &declarator.init) {
            for property in &pattern.properties {
                self.record_member(object, property.key.static_name().map(|name| name.display().to_string()));
            }
        }
        walk_js::walk_variable_declarator(self, declarator);
    }

    fn visit_import_expression(&mut self, import: &ImportExpression<'a>) {
        self.references.dynamic_imports.insert(match &import.source {
            Expression::StringLiteral(specifier) => Some(specifier.value.display().to_string()),
            _ => None,
        });
        walk_js::walk_import_expression(self, import);
    }

    fn visit_assignment_expression(&mut self, assignment: &AssignmentExpression<'a>) {
        match (assignment.left.as_member_expression(), &assignment.right) {
            (Some(target), _) if is_exports_object(target.object()) => {
                self.get_commonjs_exports().extend(get_property_name(target));
            }
            (Some(target), Expression::ObjectExpression(object))
                if target.is_specific_member_access("module", "exports") =>
            {
                let keys =
                    object.properties.iter().filter_map(|entry| entry.as_property()?.key.static_name());
                self.get_commonjs_exports().extend(keys.map(|key| key.display().to_string()));
            }
            _ => {}
        }
        walk_js::walk_assignment_expression(self, assignment);
    }

    /// `Object.defineProperty(exports, "name", …)`, and the helpers that compilers emit in its place.
    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        if let [object, key, ..] = &call.arguments[..]
            && object.as_expression().is_some_and(is_exports_object)
            && let Some(Expression::StringLiteral(name)) = key.as_expression()
        {
            self.get_commonjs_exports().insert(name.value.display().to_string());
        }
        walk_js::walk_call_expression(self, call);
    }
}

struct PropertyNameCollector<'s>(&'s mut BTreeSet<String>);

impl<'a> VisitJs<'a> for PropertyNameCollector<'_> {
    fn visit_identifier_name(&mut self, identifier: &IdentifierName<'a>) {
        self.0.insert(identifier.name.to_string());
    }

    /// A string may become a computed key.
    fn visit_string_literal(&mut self, literal: &StringLiteral<'a>) {
        let text = literal.value.display().to_string();
        if oxc::syntax::identifier::is_identifier_name(&text) {
            self.0.insert(text);
        }
    }
}
