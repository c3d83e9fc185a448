//! Which of a query's threads drains a stream, and when the stream has ended.
//!
//! DuckDB tells each thread that its own input has ended, and nothing more. A subquery is one pipeline, or several
//! (UNION ALL, an outer join) that run together or in turn. In an ordered sink such as CREATE TABLE AS, the final calls
//! of one pipeline share a batch index, and DuckDB invalidates the database if two of them return rows.

use std::collections::{HashMap, HashSet};

use super::private::Place;

#[derive(Default)]
pub struct Crew {
    /// By the id of the pipeline's source.
    pipelines: HashMap<usize, Pipeline>,
    /// The subquery's operators, parents first.
    plan: Vec<Node>,
    /// The joins that input has come through. Each may be the source of one more pipeline: its unmatched rows, or
    /// those that it spilled. A hash join always is, and of the others only the outer ones, which we cannot tell apart.
    joins: HashSet<usize>,
    present: usize,
    stopped: bool,
}

#[derive(Default)]
struct Pipeline {
    /// Threads that may still get input. They count from their start: a slow one's first rows can come very late.
    reading: usize,
    /// Whether it took input that no thread has undertaken to drain.
    owes: bool,
}

struct Node {
    id: usize,
    parent: usize,
    is_branch_of_union: bool,
    /// Whether a pipeline has started in or below it.
    started: bool,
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

impl Crew {
    pub fn join(&mut self, place: &Place) {
        let source = place.source.id();
        if self.plan.is_empty() {
            let mut waiting = vec![(place.operator, 0, false)];
            while let Some((operator, parent, is_branch_of_union)) = waiting.pop() {
                let (index, is_union) = (self.plan.len(), operator.is_union());
                self.plan.push(Node { id: operator.id(), parent, is_branch_of_union, started: false });
                waiting.extend(operator.children().into_iter().map(|child| (child, index, is_union)));
            }
        }
        let mut index = self.plan.iter().position(|node| node.id == source).unwrap_or(0);
        while !std::mem::replace(&mut self.plan[index].started, true) {
            index = self.plan[index].parent;
        }
        self.pipelines.entry(source).or_default().reading += 1;
        self.joins.extend(&place.joins);
        self.present += 1;
    }

    pub fn took_input(&mut self, source: usize) {
        self.pipelines.entry(source).or_default().owes = true;
    }

    pub fn owes(&self, source: usize) -> bool {
        self.pipelines.get(&source).is_some_and(|pipeline| pipeline.owes)
    }

    /// Returns whether this thread must drain the stream.
    pub fn input_ended(&mut self, source: usize) -> bool {
        let pipeline = self.pipelines.entry(source).or_default();
        pipeline.reading -= 1;
        pipeline.reading == 0 && std::mem::take(&mut pipeline.owes)
    }

    /// Returns how the stream ended, if it ends with this thread.
    pub fn leave(&mut self, ending: Ending) -> Option<Ending> {
        self.present -= 1;
        self.stopped |= ending == Ending::Stopped;
        let awaited = |node: &Node| node.is_branch_of_union && !node.started && self.plan[node.parent].started;
        match (self.present, self.stopped) {
            (0, true) => Some(Ending::Stopped),
            (0, false) if self.plan.iter().any(awaited) => None,
            (0, false) if self.joins.iter().all(|join| self.pipelines.contains_key(join)) => Some(ending),
            (0, false) => Some(Ending::Unconfirmed),
            _ => None,
        }
    }
}
