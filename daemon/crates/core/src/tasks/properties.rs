//! The graph under any series of requests: what it keeps up step by step equals what follows from
//! its tasks afresh.

use std::collections::BTreeSet;

use agentd_protocol::id::RunId;
use agentd_protocol::run::{OnAsk, RunSpec, RunStarted};
use agentd_protocol::session::PermissionMode;
use agentd_protocol::task::TaskStatus::{
    self, Blocked, Cancelled, Completed, Failed, InProgress, Pending, Skipped,
};
use agentd_protocol::task::{TaskDraft, TaskUpdate};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::edit::{self, Origin};
use super::graph::Graph;
use super::order::order;
use super::status::is_met;
use super::{Changed, selection, status};
use crate::Entry;
use crate::property::for_all;

/// Each index picks one of the tasks that there then are. Many of these are refused.
#[derive(Clone, Debug)]
enum Request {
    /// New tasks, each with what it needs among the old and the new.
    Add(Vec<Vec<Index>>),
    Change(Index, Option<Vec<Index>>, Option<TaskStatus>),
    Run(Vec<Index>),
}

fn requests() -> impl Strategy<Value = Vec<Request>> {
    let some = || prop::collection::vec(any::<Index>(), 0..3);
    let status = select(
        &[
            Pending, InProgress, Blocked, Completed, Failed, Cancelled, Skipped,
        ][..],
    );
    let request = prop_oneof![
        3 => prop::collection::vec(some(), 1..3).prop_map(Request::Add),
        8 => (any::<Index>(), prop::option::weighted(0.3, some()), prop::option::weighted(0.8, status))
            .prop_map(|(task, needs, status)| Request::Change(task, needs, status)),
        1 => some().prop_map(Request::Run),
    ];
    prop::collection::vec(request, 0..60)
}

#[test]
fn an_order_puts_each_task_after_what_it_needs_or_names_a_real_cycle() {
    let graphs = (1..12_usize)
        .prop_flat_map(|n| prop::collection::vec(prop::collection::vec(0..n, 0..2), n));
    for_all((graphs, any::<bool>()), |(mut needs, is_sound)| {
        if is_sound {
            needs
                .iter_mut()
                .enumerate()
                .for_each(|(task, needs)| needs.retain(|need| *need > task));
        }
        match order(0..needs.len(), |task| &needs[task]) {
            Ok(ordered) => {
                assert_eq!(
                    (ordered.len(), BTreeSet::from_iter(&ordered).len()),
                    (needs.len(), needs.len())
                );
                for (place, task) in ordered.iter().enumerate() {
                    assert!(
                        needs[*task]
                            .iter()
                            .all(|need| ordered[..place].contains(need)),
                        "{ordered:?}"
                    );
                }
            }
            Err(cycle) => {
                assert!(
                    cycle.len() > 1 && cycle.first() == cycle.last(),
                    "{cycle:?}"
                );
                assert!(
                    cycle
                        .windows(2)
                        .all(|pair| needs[pair[0]].contains(&pair[1])),
                    "{cycle:?}"
                );
            }
        }
    });
}

#[test]
fn no_request_closes_a_cycle_or_leaves_a_status_a_count_or_a_ready_set_stale() {
    for_all(requests(), |requests| {
        drop(history(&requests, assert_sound))
    });
}

#[test]
fn a_snapshot_and_the_rest_of_the_log_give_the_whole_graph() {
    for_all((requests(), any::<Index>()), |(requests, cut)| {
        let (whole, log) = history(&requests, |_| {});
        let (before, after) = log.split_at(cut.index(log.len() + 1));
        let mut graph = Graph::default();
        before
            .iter()
            .for_each(|entry| graph.fold(entry, &mut Changed::default()));
        let mut graph: Graph =
            serde_json::from_str(&serde_json::to_string(&graph).unwrap()).unwrap();
        after
            .iter()
            .for_each(|entry| graph.fold(entry, &mut Changed::default()));
        assert_eq!(
            serde_json::to_value(graph).unwrap(),
            serde_json::to_value(whole).unwrap()
        );
    });
}

fn assert_sound(graph: &Graph) {
    let tasks = 0..graph.nodes.len();
    assert!(order(tasks.clone(), |task| &graph.nodes[task].needs).is_ok());
    for (index, node) in graph.nodes.iter().enumerate() {
        let dependents: BTreeSet<_> = tasks
            .clone()
            .filter(|other| graph.nodes[*other].needs.contains(&index))
            .collect();
        assert_eq!(
            BTreeSet::from_iter(node.dependents.iter().copied()),
            dependents
        );
        let mut obstacles = node
            .needs
            .iter()
            .map(|need| graph.task(*need))
            .filter(|need| status::blocks(need.status));
        match (&node.task.blocked_by, node.task.status) {
            (Some(id), status) => {
                assert!(
                    status == Blocked && obstacles.any(|need| need.task_id == *id),
                    "task {index}"
                )
            }
            (None, Pending) => assert!(
                obstacles.next().is_none(),
                "task {index} is pending behind an obstacle"
            ),
            (None, _) => {}
        }
    }
    for (id, state) in &graph.runs {
        let own = || {
            tasks
                .clone()
                .filter(|task| graph.task(*task).run_id.as_ref() == Some(id))
        };
        let is_ready = |task: &usize| {
            graph.task(*task).status == Pending
                && graph.nodes[*task]
                    .needs
                    .iter()
                    .all(|need| is_met(graph.task(*need).status))
        };
        assert_eq!(state.ready, own().filter(is_ready).collect());
        let mut counts = std::collections::BTreeMap::<String, u32>::new();
        own().for_each(|task| {
            *counts
                .entry(graph.task(task).status.to_string())
                .or_default() += 1
        });
        assert_eq!(state.run.counts, counts);
    }
}

/// The graph and its log after the requests. `check` sees the graph after each.
fn history(requests: &[Request], check: impl Fn(&Graph)) -> (Graph, Vec<Entry>) {
    let (mut graph, mut log) = (Graph::default(), Vec::new());
    for request in [Request::Add(vec![vec![]])].iter().chain(requests) {
        for entry in answer(&graph, request).unwrap_or_default() {
            let entry = Entry {
                seq: log.len() as u64 + 1,
                ..entry
            };
            graph.fold(&entry, &mut Changed::default());
            log.push(entry);
        }
        check(&graph);
    }
    (graph, log)
}

fn answer(graph: &Graph, request: &Request) -> Option<Vec<Entry>> {
    let count = graph.nodes.len();
    // New tasks are stored in the order of their dependencies, so an old one is named by its id.
    let word = |task: usize| {
        if task < count {
            graph.task(task).task_id.to_string()
        } else {
            format!("t{task}")
        }
    };
    let words = |picks: &[Index], among: usize| {
        picks
            .iter()
            .map(|pick| word(pick.index(among)))
            .collect::<Vec<_>>()
    };
    match request {
        Request::Add(new) => {
            let draft = |(place, needs): (usize, &Vec<Index>)| {
                TaskDraft::new("title")
                    .name(word(count + place))
                    .depends_on(words(needs, count + new.len()))
            };
            let origin = Origin {
                project: "/p".into(),
                folder: "".into(),
                session: None,
                plan: None,
            };
            edit::add(
                graph,
                &origin,
                new.iter().enumerate().map(draft).collect(),
                None,
            )
            .ok()
            .map(|(entries, _)| entries)
        }
        Request::Change(task, needs, status) => {
            let params = TaskUpdate::new(&graph.task(task.index(count)).task_id)
                .depends_on(needs.as_ref().map(|needs| words(needs, count)))
                .reason(status.map(|_| "why".to_owned()))
                .status(*status);
            edit::update(graph, task.index(count), params, None).ok()
        }
        Request::Run(named) => {
            let tasks = selection::select(graph, &words(named, count)).ok()?.tasks;
            for need in tasks.iter().flat_map(|task| &graph.nodes[*task].needs) {
                assert!(
                    tasks.contains(need) || is_met(graph.task(*need).status),
                    "the run would wait for ever"
                );
            }
            let ids: Vec<_> = tasks
                .iter()
                .map(|task| graph.task(*task).task_id.clone())
                .collect();
            let spec = RunSpec::new(
                "/p",
                PermissionMode::Auto,
                OnAsk::Wait,
                1_u32,
                0_u32,
                1_u32,
                1_u64,
            );
            Some(vec![Entry::new(RunStarted::new(
                RunId::generate(),
                ids,
                spec,
            ))])
        }
    }
}
