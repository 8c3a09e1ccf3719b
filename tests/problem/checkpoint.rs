use crate::assert_says;
use wasserflow::checkpoint::{Checkpoint, Kind};

const KIND: Kind = Kind {
    name: "test",
    format: 2,
};

fn sample() -> Checkpoint {
    let mut saved = Checkpoint::new(KIND, &(0.1 + 0.2, "é\"\n", u64::MAX));
    saved.insert("narrow", &[3], &[1.0_f32, f32::NAN, -0.0]);
    saved.insert("wide", &[1, 2], &[1e-310, f64::INFINITY]);
    saved.insert::<f64>("empty", &[0, 4], &[]);
    saved
}

#[test]
fn a_file_gives_back_the_same_bits_and_is_always_the_same_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.safetensors");
    sample().write(&path).unwrap();
    let opened = Checkpoint::read(&path, KIND).unwrap();
    assert_eq!(opened, sample());
    assert_eq!(opened.to_bytes().unwrap(), std::fs::read(path).unwrap());
    let wide = opened.values::<f64>("wide", &[1, 2]).unwrap();
    assert_eq!(wide, [1e-310, f64::INFINITY]);
    assert_says(opened.values::<f32>("wide", &[1, 2]).unwrap_err(), "F32");
    assert_says(opened.values::<f64>("wide", &[2]).unwrap_err(), "[2]");
    assert_says(opened.shape("other").unwrap_err(), "no array");
}

#[test]
fn every_cut_and_every_flipped_bit_is_caught() {
    let bytes = sample().to_bytes().unwrap();
    for at in 0..bytes.len() {
        let cut = Checkpoint::parse(&bytes[..at], KIND).unwrap_err();
        assert_says(cut, "cut short");
        for bit in 0..8 {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << bit;
            let opened = Checkpoint::parse(&damaged, KIND);
            assert!(opened.ok().is_none_or(|same| same == sample()), "byte {at}");
        }
    }
}

#[test]
fn another_file_is_called_what_it_is() {
    let bytes = sample().to_bytes().unwrap();
    let fault = |bytes: &[u8], name, format| Checkpoint::parse(bytes, Kind { name, format });
    assert_says(fault(&bytes, "model", 2).unwrap_err(), "holds a \"test\"");
    assert_says(fault(&bytes, "test", 1).unwrap_err(), "format 2");
    assert_says(
        fault(b"variables = 3", "test", 2).unwrap_err(),
        "not a test",
    );
    let bare = b"\x02\0\0\0\0\0\0\0{}";
    assert_says(fault(bare, "test", 2).unwrap_err(), "not a test");
    let huge = b"\xff\xff\xff\xff\xff\xff\xff\xff{}";
    assert_says(fault(huge, "test", 2).unwrap_err(), "header claims");
}
