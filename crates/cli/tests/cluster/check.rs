//! `weir check` on a stack whose topics are on Kafka. It connects to nothing.

use crate::support::binary::{Exit, Folder, SECRET};

fn check(setting: &str, first: &str, second: &str) -> Exit {
    let folder = Folder::new();
    folder.write("s/weir.yaml", format!("topics: {setting}\nvariables: {{port: 9}}"));
    folder.write("s/operators/own.weir", "def once_per($key) { by $key { throttle 1 --per 1h } }");
    folder.pipeline("first", &format!("from webhook :1 | {first}"));
    folder.pipeline("second", &format!("{second} | to out.json"));
    folder.feed(&["check", "s"], "")
}

#[test]
fn what_is_right_on_a_share_passes() {
    for (key, rest) in [
        ("", "where n > 1 | parse m kv | try { set x = 1 } catch { discard }"),
        ("--key host", "by host, service { changed state | throttle 3 --per 1h }"),
        ("--key host", "set a = 1 | drop b | select host, c | if c { deduplicate host, c } | once_per host"),
        (
            "--key src.ip",
            "set src.geo = 1 | window 1min { summarize n = count() by src.ip } | by src.ip { changed n }",
        ),
        ("--key a --key b", "by b, c, a { window 10 { summarize n = count() } } | by a, b { changed n }"),
        ("--key lower(host)", "by name = lower(host) { enumerate }"),
        ("--key host", "deduplicate"),
        ("--key host", "enrich s3://b/t.csv --key host --into owner | deduplicate host"),
        ("--key 0", "normalize ecs | window 1min { top x } | enumerate"),
    ] {
        let exit = check("kafka :${$port}", &format!("publish t {key}"), &format!("subscribe t | {rest}"));
        assert_eq!((exit.status, &*exit.stderr), (0, ""), "{rest}");
    }
    check("kafka :9", "discard", "from s3://b/ --follow | window 1min { summarize count() }").ok();
}

#[test]
fn what_would_be_wrong_is_refused_with_the_key_that_it_needs() {
    for (first, second, advice) in [
        (
            "publish t",
            "subscribe t | by host { changed x }",
            "give every `publish` to that topic `--key host`",
        ),
        ("publish t", "subscribe t | once_per user", "`--key user`"),
        ("publish t", "subscribe t | deduplicate", "`first` publishes to it with no key"),
        ("publish u --key a", "subscribe t | by a { changed x }", "no pipeline of the stack publishes"),
        (
            "fork { publish t.a --key a } | publish t.${x} --key b",
            "subscribe t.* | by a { changed x }",
            "different keys",
        ),
        ("publish t --key a, b", "subscribe t | by a { changed x }", "they are shared by `a, b`"),
        ("publish t --key a", "subscribe t | window 1min { summarize count() }", "`publish TOPIC --key 0`"),
        (
            "publish t --key a",
            "subscribe t | window 1min { summarize count() by a | sort a }",
            "`sort` must see all",
        ),
        ("publish t --key a", "subscribe t | window 100 { summarize count() by a }", "`window` must see all"),
        (
            "publish t --key a",
            "subscribe t | window 1min --session { summarize count() by a }",
            "`window` must see",
        ),
        ("publish t --key a", "subscribe t | alert x > 1", "put it in `by KEY { … }`"),
        ("publish t --key a", "subscribe t | try { changed x } catch { discard }", "`changed` must see"),
        ("publish t --key a", "subscribe t | fork { enumerate | to x.json }", "`enumerate` must see"),
        (
            "publish t --key a.b",
            "subscribe t | if x { set a = c } | by a.b { changed x }",
            "may change the topic's key",
        ),
        ("publish t --key a", "subscribe t | rename a = b | deduplicate a", "may change"),
        ("publish t --key a", "subscribe t | select a = b | deduplicate a", "may change"),
        ("publish t --key a", "subscribe t | normalize ecs | deduplicate a", "may change"),
        ("publish t --key a", "subscribe t | by a { set a = 1 } | deduplicate a", "may change"),
        ("publish t --key lower(a)", "subscribe t | set a = 1 | deduplicate lower(a)", "may change"),
        ("discard", "from tcp :2 --listen | by a { changed x }", "`publish TOPIC --key a`"),
        (
            "discard",
            "from kafka --topic k | window 1min { summarize count() by ip }",
            "`publish TOPIC --key ip`",
        ),
        ("discard", "from kinesis k --region eu-west-1", "keeps its positions on one machine"),
        (
            "publish t --key a",
            "subscribe t | enrich s3://b/t.csv --key b --into a | deduplicate a",
            "may change",
        ),
        ("publish t", "subscribe t | fork { to table leases --key ip }", "each node has a table of its own"),
        ("publish t", "subscribe t | head 5", "cannot wait for events and then end"),
        ("publish t --key random()", "subscribe t | by r = random() { changed x }", "need not be the same"),
        ("publish t --key a", "subscribe t | by a { by a = b { changed x } } | deduplicate a", "may change"),
        (
            "publish t --key a",
            "subscribe t | by a { window 5s { summarize count() by a = b } } | deduplicate a",
            "may change",
        ),
        ("publish t --key a", "subscribe t | by a { window 5s { top a = b } } | deduplicate a", "may change"),
        (
            "publish t --key a",
            "subscribe t | by a { ewma x --weight 0.5 --into a } | deduplicate a",
            "may change",
        ),
        ("publish t", "subscribe t --start end", "cannot move a cursor"),
    ] {
        let exit = check("kafka :9", first, second);
        assert!(exit.status == 2 && exit.stderr.contains(advice), "{second}: {}", exit.stderr);
        assert!(exit.stderr.contains("second.weir"), "{}", exit.stderr);
    }
}

#[test]
fn a_wrong_setting_is_explained_without_its_secret() {
    for (setting, advice) in [
        ("redis :9", "begins with `kafka`"),
        ("{kafka: a}", "begins with `kafka`"),
        ("kafka :9 --prefix a.b", "cannot begin the names"),
        ("kafka :9 --partitions 0", "`topics`"),
        ("kafka :9 -X acks=0", "weir sets `acks` itself"),
        ("kafka :9 -X session.timeout.ms=45000", "at least twice"),
        ("kafka :9 --auth ${secret(\"TOKEN\")}", "USER:PASSWORD"),
        ("kafka :9 --partitions ${secret(\"TOKEN\")}", "`topics`"),
    ] {
        let Exit { status, stderr, .. } = check(setting, "discard", "subscribe t");
        assert!(
            status == 2 && stderr.contains(advice) && !stderr.contains(&SECRET[..9]),
            "{setting}: {stderr}"
        );
    }
}
