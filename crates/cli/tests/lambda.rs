//! Lambda against ministack, which runs the function, and against scripts.

use crate::support::aws::{Emulator, endpoint, refusal};
use crate::support::binary::{AWS_KEYS, Exit, Folder};
use crate::support::contract::Contract;
use crate::support::proxy::{Proxy, Trouble};
use crate::support::tls::tls_front;
use crate::support::web::{Web, answer};
use crate::support::{numbered, outage, parse_lines, sorted, wait_until};

/// The function `keep` adds each event to a file, and then fails if the event asks for that.
const SCRIPT: &str = "import os, tempfile
kept = tempfile.NamedTemporaryFile('r')
code = f'''import json
def handle(event, context):
    with open({kept.name!r}, 'a') as out:
        out.write(json.dumps(event, separators=(',', ':')) + chr(10))
    if 'fail' in event:
        raise ValueError(event['fail'])
'''
archive = io.BytesIO()
with zipfile.ZipFile(archive, 'w') as files:
    files.writestr('keep.py', code)
functions = connect('lambda')
functions.create_function(FunctionName='keep', Runtime='python3.12', Handler='keep.handle', Timeout=60,
    Role='arn:aws:iam::000000000000:role/r', Code={'ZipFile': archive.getvalue()})
functions.get_waiter('function_active_v2').wait(FunctionName='keep')
def look():
    text = open(kept.name).read()
    return text[:text.rfind(chr(10)) + 1]
def take():
    text = look()
    os.truncate(kept.name, 0)
    return text";

fn sink(port: u16) -> String {
    format!("to lambda keep --endpoint {}", endpoint(port))
}

#[test]
fn the_sink_keeps_the_contract() {
    let Some(Emulator { server, client }) = &Emulator::ministack(SCRIPT) else { return };
    let take = || client.ask("take()");
    let pipeline = |port, _: &str| format!("from events.json | {} --timeout 3s", sink(port));
    Contract { speaks_http: true, ..Contract::of_sink(server.port, &pipeline, 10, &take) }.check();
    outage::check_oversized(&sink(server.port), 6 << 20, "the limit is 6291456", &take);
    let proxy = Proxy::new(server.port, Trouble::None);
    let sink = format!("{} --jobs 2", sink(proxy.port));
    outage::check_slow_sink(&sink, 8, &|meanwhile| proxy.interrupt(meanwhile), &|| client.ask("look()"));
}

#[test]
fn a_function_error_is_tried_again_and_then_rejected_with_its_message() {
    let Some(Emulator { server, client }) = &Emulator::ministack(SCRIPT) else { return };
    let (folder, bad) = (Folder::new(), "{\"fail\":\"no such user\"}\n");
    let exit = folder.feed(&["--rejects", "rejects.json", &sink(server.port)], numbered(0..2) + bad);
    exit.ends(0, "1 record rejected");
    assert_eq!(sorted(&client.ask("take()")), numbered(0..2) + &bad.repeat(3));
    let reason = parse_lines(&folder.read("rejects.json"))[0]["reason"].to_string();
    assert!(reason.contains("no such user"), "{reason}");

    let Some(front) = tls_front(server.port) else { return };
    let secure = format!("to lambda keep --async --endpoint https://127.0.0.1:{}", front.port);
    folder.feed(&[&secure], "{}").ends(1, "TLS failed");
    folder.feed(&[&format!("{secure} --cacert {}", front.path("ca.pem").display())], numbered([7])).ok();
    wait_until(|| client.ask("look()") == numbered([7]));
}

#[test]
fn throttling_uses_up_no_attempt_and_an_event_names_only_a_function() {
    let web = Web::new(|number, request| match number {
        _ if request.line.contains("/on-missing/") => refusal(404, "ResourceNotFoundException"),
        ..5 => refusal(429, "TooManyRequestsException"),
        _ => answer(202, &[], ""),
    });
    let pipeline = format!("to lambda on-${{kind}} --async --attempts 1 --endpoint {}", endpoint(web.port));
    let events = "{\"kind\":\"login\"}\n{\"kind\":\"missing\"}\n{\"kind\":\"../x\"}\n";
    Folder::new().feed(&[&pipeline], events).ends(3, "2 records rejected");
    let requests = web.requests();
    assert_eq!((requests.len(), &*requests[5].line), (7, "POST /2015-03-31/functions/on-login/invocations"));
    assert_eq!(requests[5].header("x-amz-invocation-type"), "Event");
}

#[test]
fn missing_or_wrong_credentials_are_named_and_reject_nothing() {
    let (folder, web) = (Folder::new(), Web::new(|_, _| refusal(403, "UnrecognizedClientException")));
    folder.write("in.json", "{}");
    let pipeline = format!("from in.json | {}", sink(web.port));
    let mut command = folder.command(env!("CARGO_BIN_EXE_weir"), &[&pipeline]);
    Exit::of(command.env_remove(AWS_KEYS[0].0).spawn().unwrap()).ends(1, "set AWS_PROFILE");
    assert!(web.requests().is_empty());
    folder.run(&pipeline).ends(1, "check the credentials");
}
