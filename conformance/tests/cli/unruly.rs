//! Adapters that break the protocol itself, each in the one way that names it.
//!
//! A name that ends in `-once` does so only on the case `SWITCH`. Each start adds a line to the file `starts`.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::process::{self, Command, Stdio};
use std::thread;
use std::time::Duration;

use logitmus::Oracle;
use serde_json::{Value, json};

pub(crate) const PREFIX: &str = "unruly:";

pub(crate) fn serve(name: &str) {
    let mut starts = OpenOptions::new().create(true).append(true).open("starts").unwrap();
    writeln!(starts, "{}", process::id()).unwrap();
    let is_restart = fs::read_to_string("starts").unwrap().lines().count() > 1;
    match name {
        "fails-to-load" => fall_over(),
        "loads-once" if is_restart => fall_over(),
        "never-greets" => hang(),
        "loads-slowly" => thread::sleep(Duration::from_secs(4)),
        "chatters-first" => println!("Loading checkpoint shards"),
        _ => {}
    }
    for line in io::stdin().lines().map(Result::unwrap) {
        let request: Value = serde_json::from_str(&line).unwrap();
        let mut reply = Vec::new();
        logitmus::serve(&mut Oracle::default(), line.as_bytes(), &mut reply).unwrap();
        let reply: Value = serde_json::from_slice(&reply).unwrap();
        match name.strip_suffix("-once") {
            _ if request["op"] == "hello" => greet(name, reply),
            Some(defect) if request["model"]["vocab_size"] == 8192 => answer(defect, &request, reply),
            Some(_) => println!("{reply}"),
            None => answer(name, &request, reply),
        }
    }
    match name {
        "chatters-last" => println!("Shutting down"),
        "never-exits" => leave_children_and_hang(),
        _ => {}
    }
}

fn greet(name: &str, mut reply: Value) {
    match name {
        "newer-protocol" => reply["result"] = json!({"protocol": 2, "engine": "shaped otherwise"}),
        "newer-profile" => reply["result"]["profile"] = json!({"format": 2, "name": "mine"}),
        "misspelt-profile" => reply["result"]["profile"] = json!({"name": "mine", "beam": {"scor": "sum"}}),
        "misspelt-op" => reply["result"]["ops"] = json!(["process", "beam-search"]),
        "later-op" => reply["result"]["ops"] = json!(["beam_search", "beam_search_2", "stream"]),
        "greets-twice" => println!("{reply}"),
        _ => {}
    }
    println!("{reply}");
    if name == "never-reads" {
        hang();
    }
}

fn answer(defect: &str, request: &Value, mut reply: Value) {
    let with = |key: &str, body: Value| println!("{}", json!({"id": request["id"], key: body}));
    let mut with_score = |score: &str| {
        reply["result"]["outputs"][0][0]["score"] = json!("SCORE");
        println!("{}", reply.to_string().replace("\"SCORE\"", score));
    };
    match defect {
        "scores-nan" => with_score("\"nan\""),
        "scores-bare-nan" => with_score("NaN"),
        "crashes" | "loads" => fall_over(),
        "crashes-on-beams" if request["op"] == "beam_search" => fall_over(),
        "crashes-after-one" if request["id"] != "1" => fall_over(),
        "hangs" => hang(),
        "hangs-with-children" => leave_children_and_hang(),
        "crashes-with-children" => {
            leave_children();
            fall_over()
        }
        "chatters" => println!("step 1 of 3\n{reply}"),
        "sends-half-a-line" | "dies-within-a-line" => {
            print!("{}", &reply.to_string()[..30]);
            io::stdout().flush().unwrap();
            if defect == "sends-half-a-line" { hang() } else { fall_over() }
        }
        "sends-an-endless-line" => flood(io::stdout(), b"x"),
        "sends-blank-lines-for-ever" => flood(io::stdout(), b"\n"),
        "floods-its-log-for-ever" => flood(io::stderr(), b"warning\n"),
        "sends-no-utf8" => io::stdout().write_all(b"\xff\xfe\n").unwrap(),
        "nests-deeply" => println!("{}", "[".repeat(100_000)),
        "answers-the-wrong-id" => {
            reply["id"] = json!("another");
            println!("{reply}");
        }
        "answers-with-a-number" => println!("{}", json!({"id": 1, "result": reply["result"]})),
        "answers-twice" => println!("{reply}\n{reply}"),
        "answers-for-ever" => flood(io::stdout(), format!("{reply}\n").as_bytes()),
        "spaces-its-lines" => println!("{reply}\r\n"),
        "returns-an-empty-object" => with("result", json!({})),
        "returns-null" => with("result", Value::Null),
        "returns-no-lists" => with("result", json!({"outputs": []})),
        "returns-no-sequences" => with("result", json!({"outputs": [[]]})),
        "declines" => with("unsupported", json!({"field": "op", "message": "not today"})),
        "refuses" => with("rejected", json!({"code": "engine_refused", "message": "no"})),
        "pleads-a-limit" => with("rejected", json!({"code": "over_limit", "message": "too large"})),
        "reports-errors" => with("error", json!({"message": "out of luck"})),
        _ => println!("{reply}"),
    }
}

fn fall_over() -> ! {
    eprintln!("10%\r50%\r90%\nno such weights");
    process::exit(3)
}

fn hang() -> ! {
    eprintln!("waiting for a lock");
    thread::sleep(Duration::from_secs(600));
    process::exit(4)
}

fn flood(mut stream: impl Write, unit: &[u8]) {
    let chunk = unit.repeat((1_usize << 16).div_ceil(unit.len()));
    while stream.write_all(&chunk).is_ok() {}
}

/// One stays in the process group, and one leaves it. Both keep the pipes open. `children` gets their ids.
fn leave_children() {
    let sleeper = |is_apart| {
        let mut command = Command::new("sleep");
        if is_apart {
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
        }
        command.arg("600").stdin(Stdio::null()).spawn().unwrap().id()
    };
    fs::write("children.part", format!("{}\n{}\n", sleeper(false), sleeper(true))).unwrap();
    fs::rename("children.part", "children").unwrap();
}

fn leave_children_and_hang() -> ! {
    leave_children();
    hang()
}
