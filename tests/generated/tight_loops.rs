//! Loops with no safepoint, whose barriers and bits are moved or shared between turns.

use crate::writer::Writer;

impl Writer<'_> {
    pub fn tight_loop(&mut self) {
        let [node, other] = [(); 2].map(|()| self.local("Node"));
        let [node, other] = [node, other].map(|value| self.bind("Node", &value));
        let (index, spare, turns) = (self.new_name(), self.new_name(), self.int(0));
        let head = format!("for {index} in 0..({turns} & 7)");
        let line = match self.choose(3) {
            0 => {
                let (array, start) = (self.local("[Node]"), self.choose(3));
                format!("for {index} in {start}..len({array}) {{ {array}[{index}] = {node}; }}")
            }
            1 => format!(
                "{head} {{ {node}.left = {other}; let {spare} = {node}; {node} = {other}; {other} = {spare}; }}"
            ),
            _ => format!(
                "{head} {{ let {spare} = {node}.left; if {spare} == null {{ break; }} \
                 {node}.left = {other}; {spare}.right = {node}; {other} = {node}; {node} = {spare}; }}"
            ),
        };
        self.line(&line);
        self.observe(&node, "Node");
    }
}
