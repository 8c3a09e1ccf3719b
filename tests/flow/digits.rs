//! MNIST, which is not part of the repository. `MNIST` names a folder with `mnist_5k.csv.gz` and
//! the 10,000 test images and labels.

use std::io::Read;
use std::path::PathBuf;
use wasserflow::flow::{Data, Reading, Run, Settings};
use wasserflow::monitor::Silent;

fn unit(image: &[f64]) -> Vec<f32> {
    let length = image.iter().map(|x| x * x).sum::<f64>().sqrt();
    image.iter().map(|x| (x / length) as f32).collect()
}

/// The label of each image's nearest neighbour, by angle, among labelled ones.
fn classify(images: &[f64], known: &[f64], labels: &[u8]) -> Vec<u8> {
    let [images, known] =
        [images, known].map(|all| all.chunks(784).flat_map(unit).collect::<Vec<_>>());
    let [images, known] =
        [&images, &known].map(|all| faer::MatRef::from_row_major_slice(all, all.len() / 784, 784));
    let cosines = known * images.transpose();
    let nearest = |column: usize| {
        let best = (0..cosines.nrows())
            .max_by(|&a, &b| cosines[(a, column)].total_cmp(&cosines[(b, column)]));
        labels[best.unwrap()]
    };
    (0..cosines.ncols()).map(nearest).collect()
}

#[test]
#[ignore = "needs MNIST"]
fn a_short_run_is_trusted_and_draws_every_digit() {
    let settings = Settings {
        steps: Some(1000),
        autoencoder_steps: Some(1200),
        ..Settings::default()
    };
    let folder = PathBuf::from(std::env::var_os("MNIST").expect("MNIST names the data's folder"));
    let read = |name| Data::read(&folder.join(name), &Reading::default()).unwrap();
    let (train, test, mut labels) = (
        read("mnist_5k.csv.gz"),
        read("t10k-images-idx3-ubyte.gz"),
        Vec::new(),
    );
    let file = std::fs::File::open(folder.join("t10k-labels-idx1-ubyte.gz")).unwrap();
    flate2::read::GzDecoder::new(file)
        .read_to_end(&mut labels)
        .unwrap();
    let (first, last) = test.values().split_at(9000 * 784);
    let right = classify(last, first, &labels[8..])
        .into_iter()
        .zip(&labels[9008..]);
    assert!(
        right.filter(|(found, label)| found == *label).count() > 930,
        "the classifier is sound"
    );

    let report = Run::new(&train, settings)
        .unwrap()
        .testing(&test)
        .unwrap()
        .finish(&mut Silent)
        .unwrap();
    let classes = classify(
        &report.model.generate(2560, 1, &mut Silent).unwrap(),
        test.values(),
        &labels[8..],
    );
    let shares: Vec<_> = (0..10)
        .map(|digit| classes.iter().filter(|&&class| class == digit).count() as f64 / 2560.0)
        .collect();
    assert_eq!(report.model.distrust(), None);
    assert!(
        shares.iter().all(|share| (0.06..=0.14).contains(share)),
        "{shares:?}"
    );
}
