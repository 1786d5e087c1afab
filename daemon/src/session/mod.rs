//! Sessions: the conversations in which a model works on a folder.
//!
//! A session is a log of events. Clients and timers append to the log, and each loaded session has
//! one runner, which asks `next_step` what to do and performs that step. A session is loaded on
//! use, and unloaded soon after it has nothing to do.
//!
//! | part | job |
//! |---|---|
//! | [`Sessions`] | finds sessions, and keeps the loaded ones |
//! | [`Creator`] | makes a session's first commit |
//! | [`Lifecycle`] | creates, updates and ends sessions for clients |
//! | [`Inbox`] | queues prompts, calls and notices |
//! | [`Control`] | cancels and resumes turns, and answers approvals |
//! | [`Views`] | shows a session's brief, evidence and context window |
//! | [`History`], [`Transfer`], [`Deleter`] | fork and rewind, export and import, delete |
//! | [`Undo`] | shows and restores the files that turns changed |
//! | [`Worktrees`] | makes a session's worktree, and merges its work back |
//! | `subagent`, `skills` | the tools that start subagents and load skills |
//! | [`WebSearch`] | the tool that has a model's provider search the web |
//! | `runner`, `steps`, `phases` | the loop, and what each of its steps does |
//!
//! [`SessionParts`] builds the parts at start-up.

mod abandoned;
mod added_folders;
mod control;
mod create;
mod default_env;
mod env;
mod explain;
mod health;
mod history;
mod hosts;
mod inbox;
mod instruction_files;
mod kept_work;
mod lifecycle;
mod limits;
mod outage;
mod parts;
mod phases;
mod project;
mod recovery;
mod registry;
mod review;
mod runner;
mod scope;
mod session_envs;
mod setup;
pub(crate) mod skills;
mod steps;
pub(crate) mod subagent;
mod tree;
pub(crate) mod undo;
mod views;
mod web_search;
mod worktree;

pub(crate) use self::control::Control;
pub(crate) use self::create::{Creator, SessionSetup};
pub(crate) use self::default_env::DefaultEnv;
pub(crate) use self::env::Envs;
pub(crate) use self::explain::RouteExplainer;
pub(crate) use self::health::HealthChecks;
pub(crate) use self::history::{Deleter, History, Transfer, Unapplied};
pub(crate) use self::inbox::{Inbox, Mentions};
pub(crate) use self::lifecycle::Lifecycle;
pub(crate) use self::parts::{Services, SessionParts};
pub(crate) use self::phases::matches_any;
pub(crate) use self::project::{ProjectContext, folder};
pub(crate) use self::registry::{Session, Sessions};
pub(crate) use self::review::TurnReview;
pub(crate) use self::undo::Undo;
pub(crate) use self::views::Views;
pub(crate) use self::web_search::WebSearch;
pub(crate) use self::worktree::{OnFault, Worktrees, ignored_work, written_files};
