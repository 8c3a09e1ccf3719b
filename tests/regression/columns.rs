//! Which columns and rows enter the model, and how.

use crate::{assert_mentions, design, fit, normals, table, trial};
use wasserflow::lasso::Family;
use wasserflow::regression::{MAX_PREDICTORS, Settings};

/// Thirty rows of `x`, `y` and one more column.
fn with_column(name: &str, cell: impl Fn(usize) -> String) -> String {
    let mut normal = normals(1);
    table(&format!("x,y,{name}"), 30, |row| {
        format!("{:.2},{:.2},{}", normal(), normal(), cell(row))
    })
}

fn of_family(family: Family) -> Settings {
    let mut settings = Settings::new("y");
    settings.model.family = family;
    settings
}

#[test]
fn text_becomes_indicators_and_incomplete_rows_are_left_out() {
    let text = "g,k,x,y,blank\nb,7,1.5,1,\na,7,2,2,\nc,7,3,4,\nd,7,NA,3,\nb,7,5,,\na,7,0,9,\n";
    let design = design(text, &Settings::new("y")).unwrap();
    assert_eq!(design.encoding().names(), ["g=b", "g=c", "x"]);
    assert_eq!(
        design.predictors(),
        [[1.0, 0.0, 1.5], [0.0, 0.0, 2.0], [0.0, 1.0, 3.0], [0.0; 3]].as_flattened()
    );
    assert_eq!(design.response(), [1.0, 2.0, 4.0, 9.0]);
    assert_mentions(
        design.notes().join("\n"),
        &["2 of 6 rows", "constant or empty: \"k\", \"blank\""],
    );
}

#[test]
fn coefficients_keep_their_names_and_units() {
    let text = trial(3, 600);
    let plain = fit(&text, &Settings::new("y"));
    let names: Vec<_> = plain
        .parameters()
        .iter()
        .map(|parameter| &parameter.name)
        .collect();
    assert_eq!(
        names,
        [
            "intercept",
            "dose",
            "arm=high",
            "arm=low",
            "sigma",
            "lambda",
            "sd(arm)"
        ]
    );
    for (parameter, truth) in plain.parameters().iter().zip([10.0, 2.0, 3.0, 0.0, 1.0]) {
        let summary = parameter.summary;
        assert!(
            (summary.mean - truth).abs() < 4.0 * summary.sd && summary.sd < 0.2,
            "{parameter:?}"
        );
    }
    let scaled = fit(
        &text,
        &Settings {
            standardized: true,
            ..Settings::new("y")
        },
    );
    let ratio = scaled.parameters()[2].summary.mean / plain.parameters()[2].summary.mean;
    assert!((ratio - 2_f64.sqrt() / 3.0).abs() < 1e-9, "{ratio}");
}

#[test]
fn a_column_named_like_a_parameter_keeps_a_name_of_its_own() {
    let fit = fit(
        &trial(1, 30).replacen("dose", "sigma", 1),
        &Settings::new("y"),
    );
    assert_eq!(
        [&fit.parameters()[1].name, &fit.parameters()[4].name],
        ["sigma (column)", "sigma"]
    );
}

#[test]
fn a_column_that_would_spoil_the_fit_is_named_with_its_fix() {
    type Cell = fn(usize) -> String;
    let cases: [(&str, Cell, &str); 8] = [
        ("patient", |row| format!("P{row}"), "identifier"),
        (
            "PatientID",
            |row| (7 * row + 1000).to_string(),
            "identifier",
        ),
        (
            "visit",
            |row| format!("2024-03-{:02}", 1 + row % 3),
            "dates",
        ),
        ("day", |row| (20240301 + row % 5).to_string(), "dates"),
        ("price", |row| format!("${}.50", row % 12), "unit"),
        (
            "rare",
            |row| {
                if row < 9 {
                    row.to_string()
                } else {
                    String::new()
                }
            },
            "21 of 30",
        ),
        (
            "sex",
            |row| {
                if row == 7 {
                    "Male"
                } else {
                    ["male", "female"][row % 2]
                }
                .into()
            },
            "\"Male\" (line 9)",
        ),
        (
            "arm",
            |row| {
                if row == 7 {
                    "low."
                } else {
                    ["low", "high"][row % 2]
                }
                .into()
            },
            "line 9",
        ),
    ];
    for (name, cell, reason) in cases {
        let (text, named) = (with_column(name, cell), vec![name.to_owned()]);
        assert_mentions(
            design(&text, &Settings::new("y")).unwrap_err(),
            &[reason, &format!("--drop {name}")],
        );
        let dropped = design(
            &text,
            &Settings {
                drop: named.clone(),
                ..Settings::new("y")
            },
        )
        .unwrap();
        assert_eq!(
            (dropped.encoding().names(), dropped.response().len()),
            (vec!["x".to_owned()], 30)
        );
        let kept = design(
            &text,
            &Settings {
                keep: named,
                ..Settings::new("y")
            },
        )
        .unwrap();
        assert!(kept.encoding().width() > 1);
    }
}

#[test]
fn a_code_for_missing_is_not_fitted_as_a_value() {
    let text = with_column("age", |row| {
        if row % 10 == 0 {
            "-999".into()
        } else {
            (20 + row).to_string()
        }
    });
    let mut settings = Settings::new("y");
    assert_mentions(
        design(&text, &settings).unwrap_err(),
        &["\"age\"", "--na -999"],
    );
    settings.table.missing = vec!["-999".into()];
    assert_eq!(design(&text, &settings).unwrap().response().len(), 27);
}

#[test]
fn a_far_repeated_code_stops_the_fit() {
    for (code, low, step) in [
        ("-999.0", -40, 7),
        ("-99", 20, 2),
        ("9999", 20, 2),
        ("-999.9", -40, 3),
    ] {
        let text = with_column("v", |row| match row % 6 {
            1 => code.into(),
            _ => (low + step * row as i32).to_string(),
        });
        let fix = format!("--na {}", code.trim_end_matches(".0"));
        for response in ["y", "v"] {
            let mut settings = Settings::new(response);
            assert_mentions(design(&text, &settings).unwrap_err(), &["line 3", &fix]);
            settings.keep = vec!["v".into()];
            assert!(design(&text, &settings).unwrap().notes().is_empty());
        }
    }
}

#[test]
fn a_lone_far_cell_stops_the_fit_unless_the_family_expects_it() {
    for (cell, far) in [
        ("-999", true),
        ("99999", true),
        ("4500", true),
        ("-712.5", true),
        ("99", false),
        ("150", false),
        ("-1", false),
    ] {
        let text = with_column("age", |row| match row {
            5 => cell.into(),
            _ => (20 + 2 * row).to_string(),
        });
        let found = format!("\"age\" is {cell} on line 7");
        for response in ["y", "age"] {
            let error = design(&text, &Settings::new(response)).err();
            assert_eq!(
                error.map(|error| error.to_string().contains(&found)),
                far.then_some(true),
                "{cell}"
            );
        }
        let robust = Settings {
            response: "age".into(),
            ..of_family(Family::Student)
        };
        assert_eq!(
            design(&text, &robust)
                .unwrap()
                .notes()
                .concat()
                .contains(&found),
            far
        );
    }
}

#[test]
fn a_row_that_looks_like_totals_can_be_kept() {
    let (text, mut settings) = ("x,y\n1,2\n2,1\n3,4\n4,3\n10,10\n", Settings::new("y"));
    assert_mentions(
        design(text, &settings).unwrap_err(),
        &["line 6", "--keep-totals"],
    );
    settings.table.keep_totals = true;
    assert_eq!(design(text, &settings).unwrap().response().len(), 5);
}

#[test]
fn subtotals_before_or_after_their_rows_are_refused() {
    let table = |rows: &str| format!("group,x,y\n{}\n", rows.replace(' ', "\n"));
    let read = |rows| design(table(rows), &Settings::new("y"));
    let after = "a,1,2 b,2,5 Subtotal,7,7 a,3,1 b,4,8 Subtotal,5,9 a,8,3 b,6,4";
    assert_mentions(read(after).unwrap_err(), &["line 4", "line 7", "subtotals"]);
    let before = "Total,1,7 a,1,2 b,1,5 Total,2,9 a,2,1 b,2,8 Total,3,7 a,3,3 b,3,4";
    assert_mentions(read(before).unwrap_err(), &["line 2", "line 5", "line 8"]);
    let seasons =
        "spring,1,2 fall,2,5 summer,7,7 spring,3,1 fall,4,8 summer,5,6 spring,8,3 fall,6,4";
    assert_eq!(read(seasons).unwrap().response().len(), 8);
}

#[test]
fn a_word_that_starts_like_a_month_is_no_date() {
    let text = with_column("site", |row| ["Marine 12", "Market 10"][row % 2].into());
    assert_eq!(
        design(text, &Settings::new("y"))
            .unwrap()
            .encoding()
            .names(),
        ["x", "site=Market 10"]
    );
}

#[test]
fn numbers_are_categories_only_on_request() {
    let text = with_column("\"rooms, all\"", |row| ["2", "10", "1"][row % 3].into());
    let settings = Settings {
        categorical: vec!["rooms, all".into()],
        ..Settings::new("y")
    };
    assert_eq!(
        design(text, &settings).unwrap().encoding().names(),
        ["x", "rooms, all=2", "rooms, all=10"]
    );
    let text = with_column("kids", |row| ["0", "1", "2+"][row % 3].into());
    assert_mentions(
        design(text, &Settings::new("y")).unwrap_err(),
        &["line 4", "--categorical kids"],
    );
}

#[test]
fn a_logistic_response_may_be_any_two_values() {
    for (no, yes) in [("no", "yes"), ("FALSE", "TRUE"), ("-1", "1"), ("0", "1")] {
        let text = format!("x,y\n1,{yes}\n2,{no}\n4,{yes}\n");
        assert_eq!(
            design(text, &of_family(Family::Logistic))
                .unwrap()
                .response(),
            [1.0, 0.0, 1.0]
        );
    }
}

#[test]
fn an_unfit_table_gets_a_clear_error() {
    use Family::{Gaussian, Logistic, Poisson};
    for (text, family, parts) in [
        (
            "x,z\n1,2\n",
            Gaussian,
            &["no column \"y\"", "\"x\", \"z\""][..],
        ),
        ("x,yy\n1,2\n", Gaussian, &["did you mean \"yy\""]),
        (
            "x,y\n1,5\n2,5\n3,5\n",
            Gaussian,
            &["\"y\" is \"5\" in every row"],
        ),
        (
            "x,y\n1,NaN\n2,NaN\n3,NaN\n",
            Gaussian,
            &["\"y\" has no values"],
        ),
        (
            "x,y\n1,5\n2,NaN\n3,4\n",
            Gaussian,
            &["3 rows", "1 in \"y\""],
        ),
        ("x,y\n1,no\n2,yes\n3,no\n", Gaussian, &["--family logistic"]),
        ("x,y\n1,no\n2,yes\n3,Yes\n", Logistic, &["\"Yes\"", "two"]),
        ("x,y\n1,0\n2,1\n3,2\n", Logistic, &["line 4", "0 or 1"]),
        (
            "x,y\n1,0\n2,1.5\n3,2\n",
            Poisson,
            &["line 3", "1.5", "counts"],
        ),
    ] {
        assert_mentions(design(text, &of_family(family)).expect_err(text), parts);
    }
    let names: Vec<_> = (0..=MAX_PREDICTORS).map(|at| format!("x{at}")).collect();
    let wide = table(&format!("y,{}", names.join(",")), 3, |row| {
        vec![row.to_string(); names.len() + 1].join(",")
    });
    assert_mentions(
        design(wide, &Settings::new("y")).unwrap_err(),
        &["50001 predictors", "limit"],
    );
}

#[test]
fn every_problem_of_a_table_is_reported_in_one_run() {
    let mut normal = crate::normals(0);
    let text = crate::table("id,dose,age,weight,y", 60, |row| {
        let [dose, age, weight, y] = [(); 4].map(|()| format!("{:.4}", 10.0 + normal()));
        match row {
            5 => format!("{row},low,{age},{weight},{y}"),
            9 => format!("{row},{dose},{age}"),
            14 => format!("{row},high,{age},{weight},{y}"),
            20 => format!("{row},{dose},unknown,{weight},{y}"),
            31 => format!("{row},{dose},{age},-9999,{y}"),
            40 => format!("{row},{dose},{age},{weight},{y},7"),
            _ => format!("{row},{dose},{age},{weight},{y}"),
        }
    });
    let message = design(text, &Settings::new("y")).unwrap_err();
    let parts = [
        "5 problems",
        "line 7: \"low\"",
        "line 11 has 3",
        "line 16: \"high\"",
        "line 22: \"unknown\"",
        "line 42 has 6",
        "--drop id",
        "-9999",
    ];
    assert_mentions(message, &parts);
}
