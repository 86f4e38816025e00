//! Prints the TypeScript declarations of the bridge's messages, and of every type that they contain.

use std::collections::BTreeMap;

use abilitykit::client::bridge::{
    BindingEvent, DeferredResult, HostNotification, ImmediateResult, Operation, ServiceNotification,
};
use abilitykit::model::command::ExecOptions;
use abilitykit::model::watch::WatchEvent;
use ts_rs::{Config, TS, TypeVisitor};

struct DeclarationCollector {
    config: Config,
    declarations: BTreeMap<String, String>,
}

impl TypeVisitor for DeclarationCollector {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Primitives and containers have no declaration.
        if T::output_path().is_none() {
            return;
        }
        let declaration = format!("{}export {}", T::docs().unwrap_or_default(), T::decl(&self.config));
        if self.declarations.insert(T::ident(&self.config), declaration).is_none() {
            T::visit_dependencies(self);
        }
    }
}

fn main() {
    let config = Config::new().with_large_int("number");
    let mut collector = DeclarationCollector { config, declarations: BTreeMap::new() };
    collector.visit::<BindingEvent>();
    collector.visit::<Operation>();
    collector.visit::<ExecOptions>();
    collector.visit::<ImmediateResult>();
    collector.visit::<DeferredResult>();
    collector.visit::<ServiceNotification>();
    collector.visit::<HostNotification>();
    collector.visit::<WatchEvent>();

    // The library validates these values at run time, so the binding passes them through unchecked.
    collector.declarations.insert("JsonValue".into(), "export type JsonValue = unknown;".into());

    println!("// Generated from src/client/bridge/types.rs by `make bridge-types`. Do not edit.");
    for declaration in collector.declarations.values() {
        println!("\n{declaration}");
    }
}
