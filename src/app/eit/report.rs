//! An image as text, JSON and files.

use super::picture::{Picture, Shown};
use super::{Class, Estimate, Inclusion, KIND, Reconstruction};
use crate::app::outcome::{self, Outcome, SUMMARY};
use crate::io::folder::{self, Files};
use crate::io::npy;
use crate::io::table::write_csv;
use crate::math::monitor::Monitor;
use crate::solvers::Distrust;
use serde_json::{Value, json};
use std::fmt;
use std::path::Path;

pub(super) const FILES: [&str; 8] = [
    SUMMARY,
    "cells.csv",
    "classes.npy",
    "mean.png",
    "sd.png",
    "mean.svg",
    "sd.svg",
    "classes.svg",
];

impl Reconstruction {
    /// What `--json` prints.
    pub fn to_json(&self) -> Value {
        outcome::to_json(self, &self.notes)
    }

    /// Writes what `--out` does: `summary.json`, `cells.csv`, `classes.npy` and the figures.
    pub fn save(&self, folder: &Path, monitor: &mut dyn Monitor) -> Result<(), folder::Error> {
        outcome::save(self, folder, monitor)
    }

    fn model(&self) -> &'static str {
        if self.linear { "linear" } else { "nonlinear" }
    }
}

impl Outcome for Reconstruction {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn fields(&self) -> Value {
        json!({
            "format": 2,
            "cells": self.estimates,
            "cell_side": self.cells.grid.side,
            "model": self.model(),
            "electrodes": self.mesh.electrodes(),
            "background": self.background,
            "method": self.method,
            "imaged": if self.ratio { "ratio" } else { "difference" },
            "threshold": self.threshold,
            "inclusions": self.inclusions,
            "readings": self.readings,
            "change_rms": self.change_rms,
            "residual_rms": self.residual_rms,
            "noise": self.noise,
            "diagnostics": self.diagnostics,
            "distrust": self.distrust,
        })
    }

    fn verdict(&self) -> Option<Distrust> {
        self.distrust.clone()
    }

    fn files(&self, files: &mut dyn Files) -> Result<(), folder::Error> {
        let [_, cells, classes, mean_png, sd_png, figures @ ..] = FILES;
        let header = [
            "x",
            "y",
            "mean",
            "sd",
            "q05",
            "q95",
            "p_resistive",
            "p_conductive",
        ];
        files.add(cells, |out| {
            write_csv(out, header, |rows| {
                self.estimates.iter().try_for_each(|cell| {
                    rows.numbers([
                        cell.x,
                        cell.y,
                        cell.mean,
                        cell.sd,
                        cell.q05,
                        cell.q95,
                        cell.p_resistive,
                        cell.p_conductive,
                    ])?;
                    rows.end_row()
                })
            })
        })?;
        let codes: Vec<u8> = self.classes.iter().map(|&class| class as u8).collect();
        files.add(classes, |out| {
            npy::write_values(out, &[Class::PIXELS as u64; 2], &codes)
        })?;
        let pictures =
            [Shown::Mean, Shown::Sd, Shown::Classes].map(|shown| Picture::new(self, shown));
        for (name, picture) in figures.into_iter().zip(&pictures) {
            files.add(name, |out| picture.write_svg(out))?;
        }
        for (name, picture) in [mean_png, sd_png].into_iter().zip(&pictures) {
            files.add(name, |out| picture.write_png(out))?;
        }
        Ok(())
    }

    fn run(&self) -> Option<&dyn Outcome> {
        Some(self)
    }
}

impl fmt::Display for Reconstruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} cells from {} readings on {} electrodes, {} model\n",
            self.estimates.len(),
            self.readings,
            self.mesh.electrodes().len(),
            self.model()
        )?;
        let [x, y, mean, sd] = ["x", "y", "mean", "sd"];
        writeln!(f, "{:16}{x:>11}{y:>11}{mean:>11}{sd:>11}", "log(σ/σ₀)")?;
        let by_mean = |a: &&Estimate, b: &&Estimate| a.mean.total_cmp(&b.mean);
        let (lowest, highest) = (
            self.estimates.iter().min_by(by_mean),
            self.estimates.iter().max_by(by_mean),
        );
        for (label, cell) in ["lowest cell", "highest cell"]
            .iter()
            .zip(lowest.into_iter().chain(highest))
        {
            let Estimate { x, y, mean, sd, .. } = cell;
            writeln!(f, "{label:16}{x:>11.4}{y:>11.4}{mean:>11.4}{sd:>11.4}")?;
        }
        if !self.inclusions.is_empty() {
            let [radius, contrast] = ["radius", "log(σ/σ₀)"];
            writeln!(
                f,
                "\n{:16}{x:>11}{y:>11}{radius:>11}{contrast:>11}",
                "likeliest image"
            )?;
        }
        for Inclusion {
            centre: [x, y],
            radius,
            contrast,
            sharp,
        } in &self.inclusions
        {
            let label = match (*contrast < 0.0, sharp) {
                (true, true) => "resistive",
                (true, false) => "resistive blob",
                (false, true) => "conductive",
                (false, false) => "conductive blob",
            };
            writeln!(
                f,
                "{label:16}{x:>11.4}{y:>11.4}{radius:>11.4}{contrast:>11.4}"
            )?;
        }
        let count = |clear: fn(&&Estimate) -> bool| self.estimates.iter().filter(clear).count();
        writeln!(
            f,
            "\nwith a probability of 95% or more, {} cells are resistive and {} conductive\n",
            count(|cell| cell.p_resistive >= 0.95),
            count(|cell| cell.p_conductive >= 0.95)
        )?;
        for (label, value) in [
            ("conductivity σ₀", self.background.conductivity),
            ("change, rms", self.change_rms),
            ("residual, rms", self.residual_rms),
            ("noise, rms", self.noise),
        ] {
            writeln!(f, "{label:16}{value:>11.3e}")?;
        }
        let verdict = if self.trusted() { "yes" } else { "no" };
        write!(f, "{:16}{verdict:>11}", "trusted")
    }
}
