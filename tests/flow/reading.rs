//! Data as tables, arrays and IDX files, sound and damaged.

use crate::targets::{bars, idx};
use crate::{assert_mentions, brief};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::io::Write;
use wasserflow::flow::{Data, Error, Reading, Run, Settings};
use wasserflow::npy::{Array, Values};

fn parse(bytes: &[u8]) -> Result<Data, Error> {
    Data::parse(bytes, "given", &Reading::default())
}

fn table(header: &str, rows: impl Iterator<Item = Vec<f64>>) -> String {
    let line = |row: Vec<f64>| row.iter().map(f64::to_string).collect::<Vec<_>>().join(",") + "\n";
    header.to_owned() + &rows.map(line).collect::<String>()
}

#[test]
fn every_form_of_the_same_images_reads_alike() {
    let pixels: Vec<_> = (0..30 * 784)
        .map(|at| {
            if (100..700).contains(&(at % 784)) {
                ((at % 28 * 9 + at / 784) % 256) as u8
            } else {
                0
            }
        })
        .collect();
    let levels: Vec<_> = pixels.iter().map(|&level| f64::from(level)).collect();
    let rows = || {
        (0..)
            .zip(levels.chunks(784))
            .map(|(n, row)| (vec![f64::from(n % 10)], row.to_vec()))
    };
    let names: String = (0..784).map(|c| format!(",pixel{c}")).collect();

    let folder = tempfile::tempdir().unwrap();
    let array = Array {
        rows: 30,
        columns: Some(784),
        values: Values::F64(levels.clone()),
    };
    array.write(&folder.path().join("array")).unwrap();
    let forms = [
        idx(8, &[30, 28, 28], &pixels),
        std::fs::read(folder.path().join("array")).unwrap(),
        table("", rows().map(|(_, row)| row)).into(),
        table("", rows().map(|(label, row)| [row, label].concat())).into(),
        table("", rows().map(|(label, row)| [label, row].concat())).into(),
        table(
            &format!("label{names}\n"),
            rows().map(|(label, row)| [label, row].concat()),
        )
        .into(),
    ];
    for bytes in forms {
        let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        zipped.write_all(&bytes).unwrap();
        for bytes in [bytes, zipped.finish().unwrap()] {
            let path = folder.path().join("data");
            std::fs::write(&path, bytes).unwrap();
            let data = Data::read(&path, &Reading::default()).unwrap();
            let picture = data.picture().unwrap();
            assert!(data.values() == levels);
            assert_eq!(
                (picture.height, picture.width, picture.white),
                (28, 28, 255.0)
            );
        }
    }
}

#[test]
fn rows_of_784_fractions_are_images_only_if_they_look_so() {
    let spectrum = |n: i32| {
        (0..784)
            .map(|c| 0.5 + 0.5 * f64::from(n + c / 8).to_radians().sin())
            .collect()
    };
    let noise = |n: i32| {
        (0..784)
            .map(|c| f64::from((c * c + n * c * 7) % 1009 % 2))
            .collect()
    };
    for text in [
        table("", (0..30).map(spectrum)),
        table("", (0..30).map(noise)),
    ] {
        assert_eq!(parse(text.as_bytes()).unwrap().picture(), None);
    }
}

#[test]
fn a_header_of_numbers_is_no_row_and_a_row_is_no_header() {
    let rows = |scale: f64| {
        (0..30).map(move |n| {
            [7, 13, 29]
                .map(|k| scale * f64::from((n + 1) * k % 31))
                .to_vec()
        })
    };
    for (header, scale) in [
        ("400,412.5,431", 0.01),
        ("1990,1991,1992", 100.3),
        ("0,1,2", 0.0),
    ] {
        let unequal = rows(scale).map(|row| vec![row[0], row[1] + 0.5, row[2]]);
        let data = parse(table(&format!("{header}\n"), unequal).as_bytes()).unwrap();
        assert_eq!((data.names().join(","), data.rows()), (header.into(), 30));
    }
    assert_eq!(parse(table("", rows(1.0)).as_bytes()).unwrap().rows(), 30);
    let mut told = Reading::default();
    told.table.header = true;
    let data = Data::parse(table("9,3,5\n", rows(1.0)).as_bytes(), "given", &told).unwrap();
    assert_eq!(data.names(), ["9", "3", "5"]);
}

#[test]
fn damaged_idx_files_are_refused_with_the_cause() {
    let whole = idx(8, &[24, 6, 8], &bars(24));
    assert_eq!(parse(&whole).unwrap().picture().unwrap().width, 8);
    for (bytes, cause) in [
        (whole[..3].to_vec(), "header is cut short"),
        (whole[..10].to_vec(), "header is cut short"),
        (
            whole[..whole.len() - 1].to_vec(),
            "1152 bytes, but 1151 follow",
        ),
        (idx(8, &[u32::MAX; 3], &[0; 9]), "claims 4294967295 images"),
        (idx(8, &[u32::MAX, 0, 28], &[]), "no pixels"),
        (idx(0x0D, &[24, 6, 2], &bars(24)), "32-bit floats"),
        (idx(0x42, &[24, 6, 8], &bars(24)), "0x42 is not a type"),
        (idx(8, &[48], &bars(1)), "labels"),
        (idx(8, &[24, 6, 4, 2], &bars(24)), "4 axes"),
        (idx(8, &[3, 6, 8], &bars(3)), "3 rows"),
    ] {
        let error = parse(&bytes).unwrap_err();
        assert_mentions(&error, "given");
        assert_mentions(error, cause);
    }
}

#[test]
fn tables_that_cannot_be_fitted_are_refused_with_the_cause() {
    let text: String = (0..30)
        .map(|n| format!("{n}.5,{},kind {}\n", n * n, n % 2))
        .collect();
    let text = format!("x,y,species\n{text}");
    let dropping = Reading {
        drop: vec!["species".into()],
        ..Reading::default()
    };
    let data = Data::parse(text.as_bytes(), "given", &dropping).unwrap();
    assert_eq!(data.names(), ["x", "y"]);
    let holed = text.replace("\n3.5,", "\nthree,");
    assert_mentions(
        Data::parse(holed.as_bytes(), "given", &dropping).unwrap_err(),
        "line 5",
    );

    let refusal = |data: &Data, settings| Run::new(data, settings).err().unwrap();
    assert_mentions(
        Data::new(vec![f64::INFINITY; 40], 2).unwrap_err(),
        "row 1, column 1",
    );
    assert_mentions(
        refusal(&Data::new(vec![1.0; 40], 2).unwrap(), brief()),
        "rows are the same",
    );
    assert_mentions(
        refusal(
            &data,
            Settings {
                latent: Some(2),
                ..brief()
            },
        ),
        "only images",
    );
    assert_mentions(
        refusal(
            &data,
            Settings {
                lambda: Some(f64::NAN),
                ..brief()
            },
        ),
        "lambda is NaN",
    );
    assert_mentions(data.clone().images([3, 3]).unwrap_err(), "3 × 3 has 9");

    let swapped = Data::parse(text.replace("x,y", "y,x").as_bytes(), "given", &dropping).unwrap();
    assert_mentions(
        Run::new(&data, brief())
            .unwrap()
            .testing(&swapped)
            .err()
            .unwrap(),
        "another order",
    );
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::with_cases(2000) })]

    #[test]
    fn any_idx_header_is_read_exactly_or_refused(
        edits in prop::collection::vec((0..20_usize, prop_oneof![0..30_u8, any::<u8>()]), 0..4),
        length in prop_oneof![0..1200_usize, Just(1168)],
    ) {
        let mut bytes = idx(8, &[24, 6, 8], &bars(24));
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        bytes.truncate(length);
        if let Ok(data) = parse(&bytes) {
            prop_assert!(data.values().iter().copied().eq(bytes[16..].iter().map(|&level| f64::from(level))));
        }
    }
}

#[test]
fn an_array_of_integers_reads_as_its_floats() {
    let header = "{'descr': '<i2', 'fortran_order': False, 'shape': (40, 2), }\n";
    let mut bytes = [
        b"\x93NUMPY\x01\x00",
        &[header.len() as u8, 0][..],
        header.as_bytes(),
    ]
    .concat();
    bytes.extend((-40..40).flat_map(i16::to_le_bytes));
    assert_eq!(
        parse(&bytes).unwrap().values(),
        Vec::from_iter((-40..40).map(f64::from))
    );
}
