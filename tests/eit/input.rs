//! Bad readings, meshes and layouts each get an error that names the cause.

use crate::phantom::even_arcs;
use crate::{assert_mentions, coarse, example_rows};
use wasserflow::eit::{self, Background, Contact, Disc, Measurements, Mesh, Point, Row};

#[test]
fn bad_readings_are_refused() {
    type Spoil = fn(&mut Vec<Row>);
    let cases: [(Spoil, &[&str]); 11] = [
        (
            |rows| {
                rows.iter_mut()
                    .for_each(|r| (r.baseline, r.frame) = (r.baseline.abs(), r.frame.abs()))
            },
            &["\"baseline\"", "unsigned"],
        ),
        (
            |rows| rows.iter_mut().for_each(|r| r.frame = r.frame.abs()),
            &["\"frame\"", "unsigned"],
        ),
        (
            |rows| rows.iter_mut().for_each(|r| r.baseline = -r.baseline),
            &["opposite"],
        ),
        (
            |rows| rows.iter_mut().for_each(|r| r.frame = r.baseline),
            &["no change"],
        ),
        (
            |rows| rows.iter_mut().for_each(|r| r.frame = 0.0),
            &["all zero"],
        ),
        (
            |rows| rows.iter_mut().for_each(|r| r.baseline -= r.frame),
            &["misses"],
        ),
        (
            |rows| rows[40].reading.plus = 17,
            &["rows[40]", "no electrode 17"],
        ),
        (
            |rows| rows[41].reading.sink = 0,
            &["rows[41]", "count from 1"],
        ),
        (
            |rows| rows[42].reading.sink = rows[42].reading.source,
            &["both source and sink"],
        ),
        (
            |rows| rows[43].reading.current = 0.0,
            &["rows[43]", "current"],
        ),
        (|rows| rows.truncate(9), &["an image needs"]),
    ];
    let (mesh, sound) = (coarse(Disc::even(16, false).unwrap()), example_rows());
    for (spoil, parts) in cases {
        let mut rows = sound.clone();
        spoil(&mut rows);
        let fitted = Measurements::new(rows).and_then(|found| Background::fit(&mesh, &found));
        assert_mentions(fitted.unwrap_err(), parts);
    }
    for stray in [17, 61, 1000] {
        let mut rows = sound.clone();
        rows[7].reading.minus = stray;
        let counted = eit::count_electrodes(&Measurements::new(rows).unwrap());
        assert_mentions(
            counted.unwrap_err(),
            &["rows[7]", &format!("no electrode {stray}")],
        );
    }
}

#[test]
fn broken_meshes_are_refused() {
    type Parts = (Vec<Point>, Vec<[usize; 3]>, Vec<Contact>);
    type Spoil = fn(&mut Parts);
    let cases: [(Spoil, &[&str]); 10] = [
        (|mesh| mesh.0[3][0] = f64::NAN, &["nodes[3]", "not finite"]),
        (
            |mesh| mesh.1.iter_mut().flatten().for_each(|n| *n += 1),
            &["no node", "count from 0"],
        ),
        (
            |mesh| mesh.1[5][0] = mesh.1[5][1],
            &["triangles[5]", "no area"],
        ),
        (|mesh| mesh.1.push(mesh.1[9]), &["repeats or overlaps"]),
        (|mesh| mesh.0[0] = [0.61, 0.13], &["overlaps"]),
        (|mesh| _ = mesh.1.remove(30), &["hole"]),
        (
            |mesh| mesh.2[2].nodes = [0, 1],
            &["contacts[2]", "boundary"],
        ),
        (|mesh| mesh.2.push(mesh.2[0]), &["listed twice"]),
        (|mesh| mesh.2.clear(), &["0 electrodes"]),
        (
            |mesh| {
                mesh.1.push([0, 1, 2].map(|k| mesh.0.len() + k));
                mesh.0.extend([[5.0, 5.0], [6.0, 5.0], [5.0, 6.0]]);
            },
            &["not connected"],
        ),
    ];
    let sound = coarse(Disc::even(8, false).unwrap());
    for (spoil, parts) in cases {
        let mut mesh = (
            sound.nodes().to_vec(),
            sound.triangles().to_vec(),
            sound.contacts().to_vec(),
        );
        spoil(&mut mesh);
        assert_mentions(Mesh::new(mesh.0, mesh.1, mesh.2).unwrap_err(), parts);
    }
}

#[test]
fn any_count_of_electrodes_meshes_and_touching_ones_do_not() {
    for count in (2..=40).chain([64, 127, 128]) {
        let mesh = Disc::even(count, false).unwrap().mesh().unwrap();
        assert_eq!(mesh.electrodes().len(), count);
    }
    let mut arcs = even_arcs(8);
    arcs[7].angle = 80.0;
    assert_mentions(
        Disc::new(arcs).unwrap_err(),
        &["electrode 8 touches electrode 1"],
    );
}
