//! Columns come back as they were given: their bounds, whole numbers, zeros, texts and gaps.

use crate::targets::{sparse, told_apart};
use crate::{assert_mentions, brief};
use wasserflow::flow::{Data, Format, Model, Reading, Settings, train};
use wasserflow::monitor::Silent;

fn share<T>(rows: &[T], holds: impl Fn(&T) -> bool) -> f64 {
    rows.iter().filter(|row| holds(row)).count() as f64 / rows.len() as f64
}

#[test]
fn a_mixed_table_keeps_its_types_and_what_links_them() {
    let line = |(n, z): (usize, &[f64])| {
        let (is_adult, age) = (z[0] > -0.5, (30.0 + 10.0 * z[0]).abs().round());
        let gain = if n % 12 == 0 { z[1].exp() * 100.0 } else { 0.0 };
        let income = if is_adult {
            format!("{:.2}", 9.0 + z[2])
        } else {
            String::new()
        };
        let group = if is_adult {
            "\"adult, working\""
        } else {
            "young"
        };
        format!(
            "{age},{gain:.2},{income},{group},{}\n",
            ["007", "12", "5"][n % 3]
        )
    };
    let text: String = sparse(0, 900, 3, 3)
        .chunks(3)
        .enumerate()
        .map(line)
        .collect();
    let reading = Reading {
        categorical: vec!["code".into()],
        ..Reading::default()
    };
    let data = Data::parse(
        format!("age,gain,income,group,code\n{text}").as_bytes(),
        "people",
        &reading,
    )
    .unwrap();
    let settings = Settings {
        steps: Some(400),
        ..Settings::default()
    };
    let trained = train(&data, &settings, &mut Silent).unwrap().model;
    let model = Model::parse(&trained.to_bytes().unwrap()).unwrap();
    assert!(model == trained && model.distrust().is_none());

    let cells = model.generate(2000, 0, &mut Silent).unwrap();
    let rows: Vec<_> = cells.chunks(5).collect();
    let is_cents = |x: f64| (100.0 * x).round() / 100.0 == x;
    assert!(
        rows.iter()
            .all(|row| row[0] >= 0.0 && row[0].fract() == 0.0 && row[1] >= 0.0 && is_cents(row[1]))
    );
    assert!((share(&rows, |row| row[1] == 0.0) - 11.0 / 12.0).abs() < 0.03);
    let is_young = |row: &[f64]| model.text(3, row[3]) == Some("young");
    assert!((share(&rows, |row| is_young(row)) - 0.37).abs() < 0.06);
    assert!(share(&rows, |row| is_young(row) == row[2].is_nan()) > 0.97);
    assert!(share(&rows, |row| is_young(row) == (row[0] < 25.5)) > 0.9);

    let mut csv = Vec::new();
    model.write_samples(&cells, Format::Csv, &mut csv).unwrap();
    let back = Data::parse(&csv, "samples", &reading).unwrap();
    assert_eq!((back.names(), back.levels()), (data.names(), data.levels()));
    assert!(
        back.values()
            .iter()
            .zip(&cells)
            .all(|(a, b)| a == b || (a.is_nan() && b.is_nan()))
    );
    assert!(model.was_trained_on(&data) && !model.was_trained_on(&back));
}

#[test]
fn units_offsets_outliers_and_constant_columns_come_back() {
    let rows = sparse(1, 800, 2, 2);
    let mut values: Vec<_> = rows
        .chunks(2)
        .flat_map(|row| [1e-20 * row[0], 7.5, 1e9 + row[1]])
        .collect();
    values[0] = 1e12;
    let data = Data::new(values, 3).unwrap();
    let model = train(&data, &brief(), &mut Silent).unwrap().model;
    let samples = model.generate(800, 0, &mut Silent).unwrap();
    assert!(samples.chunks(3).all(|row| row[1] == 7.5));
    let back: Vec<_> = samples
        .chunks(3)
        .flat_map(|row| [1e20 * row[0], row[2] - 1e9])
        .collect();
    assert!(told_apart(&back, &sparse(2, 800, 2, 2), 2) < 0.56);
}

#[test]
fn identifiers_and_codes_for_a_missing_cell_get_a_note() {
    let line = |n: i32| {
        format!(
            "person {n},{},\n",
            if n % 9 == 0 { -999 } else { 50 + n * n % 23 }
        )
    };
    let text = format!(
        "name,weight,empty\n{}",
        (0..60).map(line).collect::<String>()
    );
    let data = Data::parse(text.as_bytes(), "given", &Reading::default()).unwrap();
    assert_mentions(data.notes().concat(), "--na -999");
    let report = train(&data, &brief(), &mut Silent).unwrap();
    assert_mentions(report.notes.concat(), "50 rare levels of \"name\"");
    assert!(report.model.generate(1, 0, &mut Silent).unwrap()[2].is_nan());
}

#[test]
fn columns_of_codes_are_text_and_words_among_measurements_are_not() {
    let read = |cell: &dyn Fn(usize) -> String| {
        let rows = (0..120).map(|row| format!("{}.5,{}\n", row * 37 % 101, cell(row)));
        let text = String::from_iter(["x,code\n".to_owned()].into_iter().chain(rows));
        Data::parse(text.as_bytes(), "given", &Reading::default())
    };
    for codes in [
        ["1", "2", "3+"],
        ["3", "4", "none"],
        ["02134", "10001", "94110"],
    ] {
        let data = read(&|row| codes[row % 3].into()).unwrap();
        assert_eq!(
            data.levels()[1].as_deref(),
            Some(&codes.map(String::from)[..])
        );
        assert_mentions(data.notes().concat(), "\"code\" is read as text");
    }
    let tickets = read(&|row| format!("{}{row}", ["", "", "", "PC "][row % 4]));
    assert!(tickets.unwrap().levels()[1].is_some());
    let measured = read(&|row| {
        if row % 9 == 4 {
            "<1".into()
        } else {
            format!("{row}.25")
        }
    });
    assert_mentions(measured.unwrap_err(), "--na '<1'");
}
