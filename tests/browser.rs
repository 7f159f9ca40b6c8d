//! The page of `disasm --html`, in a real browser: `chromium`, or the program that `CHROMIUM` names.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const MARKUP: &str = r#"</a></style><img id="made" src=x> &lt; <!--"#;
const NAME: &str = "<b id=made>.toll";

fn source() -> String {
    format!(
        "struct Node {{ next: Node }}
fn link(a: Node, b: Node) {{
    a.next = b; // {MARKUP}
}}
fn twice(a: Node) {{
    link(a.next, a);
    a.next = null;
}}
fn main() {{}}
"
    )
}

/// Chromium, driven over the DevTools protocol: JSON messages on descriptors 3 and 4, each ended by a zero byte.
struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    /// Events that have come while a reply was awaited.
    events: Vec<Value>,
    document: Value,
}

impl Browser {
    fn open(folder: &Path, page: &str) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec timeout 300 "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 >&2"#, "sh"]);
        command.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
        command.args(["--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"]);
        command.arg("--window-size=1600,1200").arg(format!("--user-data-dir={}/profile", folder.display()));
        // It is given neither the network nor the desktop's buses.
        command.args(["--host-resolver-rules=MAP * ~NOTFOUND", "--log-level=3"]);
        command.envs(["DBUS_SYSTEM_BUS_ADDRESS", "DBUS_SESSION_BUS_ADDRESS"].map(|bus| (bus, "disabled:")));
        // Chromium refuses to start its sandbox as root.
        command.args((folder.metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, replies, session: None, events: Vec::new(), document: Value::Null };

        let target = browser.ask("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        let mut attached = browser.ask("Target.attachToTarget", json!({ "targetId": target, "flatten": true }));
        browser.session = Some(attached["sessionId"].take());
        for method in ["Page.enable", "DOM.enable", "CSS.enable"] {
            browser.ask(method, json!({}));
        }
        browser.ask("Page.setLifecycleEventsEnabled", json!({ "enabled": true }));
        let loading = browser.ask("Page.navigate", json!({ "url": format!("file://{}/{page}", folder.display()) }));
        let is_load =
            |event: &Value| event["params"]["name"] == "load" && event["params"]["loaderId"] == loading["loaderId"];
        while !browser.events.iter().any(is_load) {
            let event = browser.receive();
            browser.events.push(event);
        }
        browser.document = browser.ask("DOM.getDocument", json!({}))["root"]["nodeId"].take();
        browser
    }

    fn receive(&mut self) -> Value {
        let mut message = Vec::new();
        self.replies.read_until(0, &mut message).unwrap();
        assert_eq!(message.pop(), Some(0), "Chromium is not installed, or has ended");
        serde_json::from_slice(&message).unwrap()
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": params });
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        self.process.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn find(&mut self, selector: &str) -> Vec<Value> {
        let found = self.ask("DOM.querySelectorAll", json!({ "nodeId": self.document, "selector": selector }));
        found["nodeIds"].as_array().unwrap().clone()
    }

    fn text(&mut self, node: &Value) -> String {
        fn gather(node: &Value) -> String {
            let inner = node["children"].as_array().into_iter().flatten().map(gather);
            inner.fold(node["nodeValue"].as_str().unwrap().to_owned(), |text, inner| text + &inner)
        }
        gather(&self.ask("DOM.describeNode", json!({ "nodeId": node, "depth": -1 }))["node"])
    }

    fn mouse(&mut self, node: &Value, actions: &[&str]) {
        let model = self.ask("DOM.getBoxModel", json!({ "nodeId": node }));
        let [x, y] = [0, 1].map(|axis| model["model"]["content"][axis].as_f64().unwrap() + 4.0);
        for &action in actions {
            let button = if action == "mouseMoved" { "none" } else { "left" };
            self.ask(
                "Input.dispatchMouseEvent",
                json!({ "type": action, "x": x, "y": y, "button": button, "clickCount": 1 }),
            );
        }
    }

    /// The text of each element of `selector` that has a background.
    fn lit(&mut self, selector: &str) -> Vec<String> {
        let clear = json!({ "name": "background-color", "value": "rgba(0, 0, 0, 0)" });
        let mut nodes = self.find(selector);
        nodes.retain(|node| {
            let style = self.ask("CSS.getComputedStyleForNode", json!({ "nodeId": node }));
            !style["computedStyle"].as_array().unwrap().contains(&clear)
        });
        nodes.iter().map(|node| self.text(node)).collect()
    }

    /// The numbers of the lit lines in the source, and at the head of each lit piece of code.
    fn lit_lines(&mut self) -> [String; 2] {
        ["nav a", "tbody"].map(|selector| {
            let texts = self.lit(selector);
            texts.iter().map(|text| text.split_whitespace().next().unwrap()).collect::<Vec<_>>().join(" ")
        })
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes its pipe first, and that ends it.
        self.process.wait().unwrap();
    }
}

#[test]
fn a_source_line_lights_up_its_instructions_and_stays_text() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join(NAME), source()).unwrap();
    let mut disasm = Command::new(env!("CARGO_BIN_EXE_tollgate"));
    disasm.current_dir(&folder).args(["disasm", NAME, "--gc", "all", "--html", "page.html"]);
    assert!(disasm.status().unwrap().success());
    let browser = &mut Browser::open(folder.path(), "page.html");

    let (title, lines) = (browser.find("h1").remove(0), browser.find("nav a"));
    assert_eq!(browser.text(&title), NAME);
    let shown: Vec<_> = lines.iter().map(|line| browser.text(line)[7..].to_owned()).collect();
    assert_eq!(shown, source().lines().collect::<Vec<_>>());
    assert!(browser.find("#made, script, [src], link").is_empty());
    assert_eq!(browser.find("table:first-of-type thead th").len(), 4);
    assert_eq!(browser.lit_lines(), ["", ""]);

    // Line 3 has a fast and a slow part in `link`, and again where it is inlined.
    browser.mouse(&lines[2], &["mouseMoved"]);
    assert_eq!(browser.lit_lines(), ["3", "3 3 3 3"]);
    let code = browser.lit("tbody").remove(0);
    assert!(["card mark", "SATB log", "colour", MARKUP].iter().all(|part| code.contains(part)), "{code}");

    // A call lights up what was inlined there.
    browser.mouse(&lines[5], &["mouseMoved"]);
    assert_eq!(browser.lit_lines(), ["6", "6 3 6 3"]);

    let first_barrier = browser.find(".barrier").remove(0);
    browser.mouse(&first_barrier, &["mouseMoved"]);
    assert_eq!(browser.lit_lines()[0], "3");

    browser.mouse(&lines[6], &["mouseMoved", "mousePressed", "mouseReleased"]);
    browser.mouse(&title, &["mouseMoved"]);
    assert_eq!(browser.lit_lines()[0], "7");
}
