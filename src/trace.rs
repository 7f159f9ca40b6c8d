//! A heap's events in Chrome's JSON trace format, which Perfetto opens.
//!
//! Perfetto wants the slices of one track to be nested or apart. So each thread has a track, and pauses have one more.

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Instant;

use serde_json::{Value, json};
use tollgate_runtime::{Event, EventKind};

use crate::files::Sink;

const PROCESS: usize = 1;
const PAUSES: usize = 1;

pub struct Trace {
    file: Sink,
    epoch: Instant,
    /// The track of each thread that has one, until the trace has ended.
    tracks: Mutex<Option<HashMap<ThreadId, usize>>>,
}

impl Trace {
    pub fn begin(file: Sink, program: &str, epoch: Instant) -> Self {
        file.write(|file| write!(file, "[\n{}", naming("process_name", PAUSES, program)));
        let trace = Self { file, epoch, tracks: Mutex::new(Some(HashMap::new())) };
        trace.write(&naming("thread_name", PAUSES, "pauses"));
        trace
    }

    /// Adds an event of the calling thread.
    pub fn add(&self, event: &Event) {
        let mut tracks = self.tracks.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(tracks) = &mut *tracks else { return };
        let (category, is_in_pause) = match event.kind {
            EventKind::Pause => ("pause", true),
            EventKind::Collection(collection) => ("collection", !collection.is_concurrent),
            EventKind::Concurrent => ("concurrent", false),
            EventKind::Stall => ("stall", false),
            _ => ("task", false),
        };
        let track = if is_in_pause { PAUSES } else { self.track_of_this_thread(tracks) };
        // Rounding both ends down keeps slices nested, where rounding the duration would not.
        let [start, end] =
            [event.start, event.start + event.duration].map(|time| (time - self.epoch).as_micros() as u64);
        let mut slice = json!({
            "ph": "X", "pid": PROCESS, "tid": track, "cat": category, "name": event.name, "ts": start, "dur": end - start,
        });
        if let EventKind::Collection(collection) = event.kind {
            slice["args"] = json!({ "bytes before": collection.before, "bytes after": collection.after });
            for (time, bytes) in [(start, collection.before), (end, collection.after)] {
                self.write(
                    &json!({ "ph": "C", "pid": PROCESS, "name": "heap", "ts": time, "args": { "bytes": bytes } }),
                );
            }
        }
        self.write(&slice);
    }

    /// Later events are dropped.
    pub fn end(&self) {
        *self.tracks.lock().unwrap_or_else(PoisonError::into_inner) = None;
        self.file.print("\n]\n");
    }

    fn track_of_this_thread(&self, tracks: &mut HashMap<ThreadId, usize>) -> usize {
        let (thread, next) = (thread::current(), PAUSES + 1 + tracks.len());
        *tracks.entry(thread.id()).or_insert_with(|| {
            self.write(&naming("thread_name", next, thread.name().unwrap_or("program")));
            next
        })
    }

    fn write(&self, record: &Value) {
        self.file.write(|file| write!(file, ",\n{record}"));
    }
}

fn naming(what: &str, track: usize, name: &str) -> Value {
    json!({ "ph": "M", "pid": PROCESS, "tid": track, "name": what, "args": { "name": name } })
}
