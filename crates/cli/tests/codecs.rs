//! Every codec, both ways.

use weir_api::CodecDef;

use crate::support::binary::Folder;
use crate::support::mocks::{Memory, assert_complete, chunked, poured, run, run_between};
use crate::support::numbered;

fn compressed(codec: &CodecDef, text: &str) -> Vec<u8> {
    let (memory, pipeline) =
        (Memory::default(), format!("load mock | compress {} --level 1 | save mock", codec.name));
    assert_complete(&run_between(poured(text), &pipeline, memory.target(), chunked(4096, 1)));
    memory.0.lock().bytes.clone()
}

#[test]
fn a_record_may_span_members() {
    for codec in weir_formats::CODECS {
        let input = ["one\ntw", "", "o\nthr", "ee\n"].map(|text| compressed(codec, text)).concat();
        let sniffed = (!codec.magic.is_empty()).then(|| "read lines".to_owned());
        for stages in sniffed.into_iter().chain([format!("decompress {} | read lines", codec.name)]) {
            let seen = run(&format!("{stages} | write lines"), &input, chunked(3, 2));
            assert_eq!((seen.output.as_str(), seen.error), ("one\ntwo\nthree\n", None), "{}", codec.name);
        }
    }
}

#[test]
fn an_archive_cut_off_at_any_byte_is_an_error() {
    for codec in weir_formats::CODECS {
        let member = compressed(codec, &numbered(0..5));
        let (input, stages) =
            (member.repeat(2), format!("decompress {} | read json | write json", codec.name));
        for length in (1..input.len()).filter(|&length| length != member.len()) {
            let error = run(&stages, &input[..length], chunked(4096, 1)).error;
            assert!(
                error.as_ref().is_some_and(|error| error.contains("cut off")),
                "{} at {length}: {error:?}",
                codec.name
            );
        }
    }
}

#[test]
fn a_damaged_archive_is_an_error() {
    // Brotli has no checksum.
    for codec in weir_formats::CODECS.iter().filter(|codec| codec.name != "brotli") {
        let mut input = compressed(codec, &numbered(0..200));
        let middle = input.len() / 2;
        input[middle] ^= 0x10;
        assert!(run("read lines | write lines", input, chunked(4096, 1)).error.is_some(), "{}", codec.name);
    }
}

#[test]
fn a_name_implies_the_codec_also_when_appending_or_writing_nothing() {
    for codec in weir_formats::CODECS {
        let (folder, name) = (Folder::new(), format!("out.csv.{}", codec.extensions[0]));
        for numbers in [0..0, 0..2, 2..4] {
            folder.feed(&[&format!("to {name} --append")], numbered(numbers.clone())).ok();
            assert_eq!(folder.run(&format!("from {name}")).ok(), numbered(0..numbers.end));
        }
        assert_eq!(folder.run(&format!("load {name} | decompress {}", codec.name)).ok(), "n\n0\n1\n2\n3\n");
    }
}

#[test]
fn a_large_archive_is_one_member_and_the_same_on_any_number_of_threads() {
    let (folder, input) = (Folder::new(), numbered(0..400_000));
    folder.write("in.json", &input);
    for ending in ["gz", "zst", "xz"] {
        let [one, three] = ["1", "3"].map(|threads| {
            folder.feed(&["--threads", threads, &format!("from in.json | to out.json.{ending}")], "").ok();
            std::fs::read(folder.path(&format!("out.json.{ending}"))).unwrap()
        });
        assert!(one == three && folder.run(&format!("from out.json.{ending}")).ok() == input, "{ending}");
    }
    let first_member =
        "import sys, zlib; sys.stdout.buffer.write(zlib.decompress(open('out.json.gz', 'rb').read(), 31))";
    assert!(folder.command("python3", &["-c", first_member]).output().unwrap().stdout == input.as_bytes());
}
