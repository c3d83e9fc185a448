//! Which of a query's threads drains a stream, and when the stream has ended.
//!
//! DuckDB tells each thread that its own input has ended, and nothing more. A subquery is one pipeline, or several
//! (UNION ALL, an outer join) that run together or in turn. In an ordered sink such as CREATE TABLE AS, the final calls
//! of one pipeline share a batch index, and DuckDB invalidates the database if two of them return rows.

use std::collections::{HashMap, HashSet};

use super::layout::{Node, Place};

#[derive(Default)]
pub struct Pipelines {
    by_source: HashMap<usize, Pipeline>,
    /// The subquery's operators, parents first.
    plan: Vec<Node>,
    /// For each of them, whether a pipeline has started in or below it.
    started: Vec<bool>,
    /// The joins that input has come through. Each may be the source of one more pipeline: its unmatched rows, or
    /// those that it spilled. A hash join always is, and of the others only the outer ones, which we cannot tell apart.
    joins: HashSet<usize>,
    threads: usize,
    stopped: bool,
}

#[derive(Default)]
struct Pipeline {
    /// Threads that may still get input. They count from their start: a slow one's first rows can come very late.
    reading: usize,
    /// Whether it took input that no thread has undertaken to drain.
    needs_drain: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// All input was read.
    Complete,
    /// All input so far was read, but a join may send more, or DuckDB made no final call that could return an error.
    Unconfirmed,
    /// By a cancel, a LIMIT or an error.
    Stopped,
}

impl Pipelines {
    pub fn enter(&mut self, place: &Place) {
        let source = place.source;
        if self.plan.is_empty() {
            (self.plan, self.started) = (place.plan.clone(), vec![false; place.plan.len()]);
        }
        let mut index = self.plan.iter().position(|node| node.operator == source).unwrap_or(0);
        while !std::mem::replace(&mut self.started[index], true) {
            index = self.plan[index].parent;
        }
        self.by_source.entry(source).or_default().reading += 1;
        self.joins.extend(&place.joins);
        self.threads += 1;
    }

    pub fn took_input(&mut self, source: usize) {
        self.by_source.entry(source).or_default().needs_drain = true;
    }

    pub fn needs_drain(&self, source: usize) -> bool {
        self.by_source.get(&source).is_some_and(|pipeline| pipeline.needs_drain)
    }

    /// Returns whether this thread must drain the stream.
    pub fn input_ended(&mut self, source: usize) -> bool {
        let pipeline = self.by_source.entry(source).or_default();
        pipeline.reading -= 1;
        pipeline.reading == 0 && std::mem::take(&mut pipeline.needs_drain)
    }

    /// Returns how the stream ended, if it ends with this thread.
    pub fn leave(&mut self, ending: Ending) -> Option<Ending> {
        self.threads -= 1;
        self.stopped |= ending == Ending::Stopped;
        let awaited =
            |(node, &started): (&Node, &bool)| node.is_branch_of_union && !started && self.started[node.parent];
        match (self.threads, self.stopped) {
            (0, true) => Some(Ending::Stopped),
            (0, false) if self.plan.iter().zip(&self.started).any(awaited) => None,
            (0, false) if self.joins.iter().all(|join| self.by_source.contains_key(join)) => Some(ending),
            (0, false) => Some(Ending::Unconfirmed),
            _ => None,
        }
    }
}
