//! The event loop. Each library event, timer and HTTP response starts one turn of JavaScript: a hook of
//! `kits/main.ts`, and then the promise jobs that it queues.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use abilitykit::client::{Client, ClientOptions};
use abilitykit::model::{Error, OrInternal, Result};
use rquickjs::function::IntoArgs;
use rquickjs::{CatchResultExt, Context, Ctx, Function, Module, Object, Persistent, Runtime, Value};

use crate::deadline::{poll_deadline, set_deadline};
use crate::loader::ModuleLoader;
use crate::sources::Sources;
use crate::timers::Timers;
use crate::{builtin_name, memory};

/// Half of the main thread's default stack, which leaves the rest for native frames.
const STACK_BYTES: usize = 4 << 20;

/// Above what the kits allocate, because loading them produces no garbage.
const FIRST_COLLECTION_BYTES: usize = 1 << 20;

/// Creates the object that `kits/system.ts` declares.
pub type SystemFactory = for<'js> fn(&Ctx<'js>, &'static Engine) -> rquickjs::Result<Object<'js>>;

pub struct Engine {
    pub sources: Rc<Sources>,
    pub client: Arc<Client>,
    pub timers: RefCell<Timers>,
    context: Context,
    /// The exports of `kits/main.ts`.
    hooks: OnceCell<Persistent<Object<'static>>>,
}

thread_local!(static CURRENT: Cell<Option<&'static Engine>> = const { Cell::new(None) });

impl Engine {
    /// A process has one engine, which is never dropped.
    pub fn new(
        sources: Rc<Sources>,
        memory_mb: usize,
        create_system: SystemFactory,
    ) -> Result<&'static Engine> {
        let runtime = Runtime::new_with_alloc(memory::CappedAllocator::new(memory_mb))
            .or_internal("start the engine")?;
        runtime.set_max_stack_size(STACK_BYTES);
        runtime.set_gc_threshold(FIRST_COLLECTION_BYTES);
        let loader = ModuleLoader::new(sources.clone());
        runtime.set_loader(loader.clone(), loader);
        let engine: &Engine = Box::leak(Box::new(Engine {
            sources,
            client: Client::open(ClientOptions {
                poll: true,
                never_blocks: true,
                ..ClientOptions::default()
            })?,
            timers: RefCell::default(),
            context: Context::full(&runtime).or_internal("start the engine")?,
            hooks: OnceCell::new(),
        }));
        CURRENT.set(Some(engine));
        runtime.set_interrupt_handler(Some(Box::new(poll_deadline)));
        runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, is_handled| {
            let _ = engine.call_hook(&ctx, "onRejection", (promise, reason, is_handled)).catch(&ctx);
        })));
        engine.with_context(|ctx| {
            let load_kits = || {
                ctx.globals().set("$system", create_system(&ctx, engine)?)?;
                Module::import(&ctx, builtin_name::MAIN)?.finish::<Object>()
            };
            let hooks = load_kits().catch(&ctx).or_internal("load the kits")?;
            engine
                .hooks
                .set(Persistent::save(&ctx, hooks))
                .map_err(|_| Error::internal("the engine was started twice"))
        })?;
        Ok(engine)
    }

    /// For the library's callbacks, which run on this thread inside `dispatch`.
    pub fn get_current() -> Option<&'static Engine> {
        CURRENT.get()
    }

    pub fn with_context<T>(&self, operation: impl FnOnce(Ctx) -> T) -> T {
        self.context.with(operation)
    }

    pub fn call_hook<'js>(
        &self,
        ctx: &Ctx<'js>,
        hook: &str,
        arguments: impl IntoArgs<'js>,
    ) -> rquickjs::Result<()> {
        let Some(hooks) = self.hooks.get() else { return Ok(()) };
        hooks.clone().restore(ctx)?.get::<_, Function>(hook)?.call::<_, Value>(arguments).map(drop)
    }

    /// Runs `start`, the promise jobs that follow from it, and the `onTurnEnd` hook.
    pub fn run_turn(&self, start: impl FnOnce(&Ctx) -> rquickjs::Result<()>) {
        self.with_context(|ctx| {
            if start(&ctx).is_err() {
                self.report_exception(&ctx, ctx.catch());
            }
            self.finish_turn(&ctx);
        });
        // `onTurnEnd` can queue more jobs.
        while self.context.runtime().is_job_pending() {
            self.with_context(|ctx| self.finish_turn(&ctx));
        }
    }

    fn finish_turn(&self, ctx: &Ctx) {
        while let Err(job_error) = ctx.drain_jobs() {
            if let Ok(exception) = job_error.into_value(ctx) {
                self.report_exception(ctx, exception);
            }
        }
        set_deadline(None);
        if let Err(error) = self.call_hook(ctx, "onTurnEnd", ()).catch(ctx) {
            eprintln!("{error}");
        }
    }

    /// Runs before the next job, while the async context is still that of the code that threw.
    fn report_exception<'js>(&self, ctx: &Ctx<'js>, exception: Value<'js>) {
        let was_interrupted = poll_deadline();
        set_deadline(None);
        if let Err(error) = self.call_hook(ctx, "onException", (exception, was_interrupted)).catch(ctx) {
            eprintln!("{error}");
        }
    }

    /// Calls `hook`, and dispatches events until the script exits the process.
    pub fn run_event_loop(&self, hook: &str, argument: &str) -> Result<()> {
        self.run_turn(|ctx| self.call_hook(ctx, hook, (argument,)));
        loop {
            let next_due = self.timers.borrow().get_next_due();
            self.client.dispatch(next_due.map(|due| due.saturating_duration_since(Instant::now())))?;
            let now = Instant::now();
            while let Some(id) = { self.timers.borrow_mut().pop_due(now) } {
                self.run_turn(|ctx| self.call_hook(ctx, "onTimer", (id,)));
            }
        }
    }
}
