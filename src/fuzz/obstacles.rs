//! Counts the reasons why inputs were not compared.

use super::result::Obstacle;
use crate::model::VmProcess;
use crate::vm::{MissingInput, StopReason};
use std::cmp::Reverse;

/// Further reasons are counted together.
const MAX_REASON_COUNT: usize = 32;

pub struct Obstacles<'a> {
    process: &'a VmProcess,
    obstacles: Vec<Obstacle>,
}

impl<'a> Obstacles<'a> {
    pub fn new(process: &'a VmProcess) -> Self {
        Obstacles { process, obstacles: Vec::new() }
    }

    pub fn add_stop(&mut self, stop: &StopReason, input_count: u64) {
        let mut reason = match stop {
            StopReason::Missing(
                MissingInput::Data { .. }
                | MissingInput::ClassOf(_)
                | MissingInput::ConstantField { .. },
            ) => "needs memory that the snapshot lacks".to_owned(),
            StopReason::Missing(missing) => format!("needs {missing}"),
            StopReason::OutOfBudget => "the bytecode runs too long".to_owned(),
            StopReason::HeapFull { .. } => "the call allocates too much".to_owned(),
            StopReason::Fault(_) => "the bytecode accesses memory outside the heap".to_owned(),
            stop => stop.to_string(),
        };
        let find_index = |reason: &str| self.obstacles.iter().position(|it| it.reason == reason);
        if self.obstacles.len() >= MAX_REASON_COUNT && find_index(&reason).is_none() {
            reason = "other reasons".to_owned();
        }
        match find_index(&reason) {
            Some(index) => self.obstacles[index].input_count += input_count,
            None => {
                let help = match stop {
                    // A scenario cannot supply it here.
                    StopReason::Missing(
                        MissingInput::NamedStatic { .. }
                        | MissingInput::Static { .. }
                        | MissingInput::ConstantField { .. },
                    ) => Some(MissingInput::ClassOf(0).get_help(self.process)),
                    StopReason::Missing(missing) => Some(missing.get_help(self.process)),
                    _ => None,
                };
                self.obstacles.push(Obstacle { reason, help, input_count })
            }
        }
    }

    /// The obstacles, most frequent first. There is one unless `has_compared`.
    pub fn finish(mut self, has_compared: bool) -> Vec<Obstacle> {
        if !has_compared && self.obstacles.is_empty() {
            self.add_stop(&StopReason::Refused("the limits allow too few inputs".to_owned()), 0);
        }
        self.obstacles.sort_by_key(|obstacle| Reverse(obstacle.input_count));
        self.obstacles
    }
}
