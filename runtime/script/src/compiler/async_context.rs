//! Passes the operand of every suspension point to `kits/asyncContext.ts`, which restores the async context when
//! the function resumes.
//!
//! QuickJS's promise hooks cannot do this: they fire around `then` of a thenable, but not around reactions.

use oxc::allocator::{Allocator, TakeIn};
use oxc::ast::ast::{
    Argument, AwaitExpression, Expression, ForOfStatement, Function, Program, YieldExpression,
};
use oxc::ast::builder::AstBuilder;
use oxc::ast_visit::{VisitJsMut, walk_js_mut};
use oxc::semantic::ScopeFlags;
use oxc::span::SPAN;

const TRACK_AWAIT: &str = "$trackAwait";
const TRACK_ITERABLE: &str = "$trackIterable";

pub fn instrument_program<'a>(allocator: &'a Allocator, program: &mut Program<'a>) {
    let builder = AstBuilder::from_program(allocator, program);
    Instrumenter { builder, is_in_async_function: false }.visit_program(program);
}

struct Instrumenter<'a> {
    builder: AstBuilder<'a>,
    is_in_async_function: bool,
}

impl<'a> Instrumenter<'a> {
    /// Replaces `operand` with `function(operand)`.
    fn wrap_operand(&self, function: &'static str, operand: &mut Expression<'a>) {
        let callee = Expression::new_identifier(SPAN, function, &self.builder);
        let arguments = [Argument::from(operand.take_in(&self.builder))];
        *operand = Expression::new_call_expression(SPAN, callee, None, arguments, false, &self.builder);
    }
}

impl<'a> VisitJsMut<'a> for Instrumenter<'a> {
    fn visit_function(&mut self, function: &mut Function<'a>, flags: ScopeFlags) {
        let outer = std::mem::replace(&mut self.is_in_async_function, function.r#async);
        walk_js_mut::walk_function(self, function, flags);
        self.is_in_async_function = outer;
    }

    fn visit_await_expression(&mut self, expression: &mut AwaitExpression<'a>) {
        walk_js_mut::walk_await_expression(self, expression);
        self.wrap_operand(TRACK_AWAIT, &mut expression.argument);
    }

    /// An async generator awaits what it yields.
    fn visit_yield_expression(&mut self, expression: &mut YieldExpression<'a>) {
        walk_js_mut::walk_yield_expression(self, expression);
        if self.is_in_async_function
            && let Some(operand) = &mut expression.argument
        {
            self.wrap_operand(if expression.delegate { TRACK_ITERABLE } else { TRACK_AWAIT }, operand);
        }
    }

    fn visit_for_of_statement(&mut self, statement: &mut ForOfStatement<'a>) {
        walk_js_mut::walk_for_of_statement(self, statement);
        if statement.r#await {
            self.wrap_operand(TRACK_ITERABLE, &mut statement.right);
        }
    }
}
