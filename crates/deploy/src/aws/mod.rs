//! A CloudFormation template, the bundle of its functions, and the script that applies both.

mod bundle;
mod needs;
mod template;

use std::path::Path;

use sha2::{Digest, Sha256};
use weir_node::{Folder, Problem, Stack};

use crate::contents::Contents;
use crate::{Order, Written, yaml};

pub(crate) use needs::Trigger;

/// What the functions find in their environment.
pub(crate) const PIPELINE: &str = "WEIR_PIPELINE";
pub(crate) const REJECTS: &str = "WEIR_REJECTS_QUEUE";

/// Holds the URL of the queue, or the ARN of the stream, of the `publish` at a stage.
pub(crate) fn topic_variable(stage: usize) -> String {
    format!("WEIR_TOPIC_{stage}")
}

pub fn write(folder: &Folder, stack: &Stack, order: &Order, binary: &Path) -> Result<Written, Vec<Problem>> {
    let Contents { units, files } = Contents::of(folder, stack, order)?;
    let (mut functions, mut problems) = (Vec::new(), Vec::new());
    for unit in &units {
        match needs::of(unit, folder) {
            Ok(function) => functions.push(function),
            Err(error) => problems.push(unit.locator.problem(&error.about(&unit.pipeline.name))),
        }
    }
    if !problems.is_empty() {
        return Err(problems);
    }
    let plain = |error: weir_api::Diagnostic| vec![error.into()];
    let bundle = bundle::make(binary, &files).map_err(plain)?;
    let environment = order.environment.as_deref().unwrap_or("default");
    let key = format!("weir/{}/{}.zip", order.name, hex::encode(Sha256::digest(&bundle.bytes)));
    let template = template::make(&functions, order, &key, bundle.architecture).map_err(plain)?;
    let followed = functions.iter().filter_map(|function| match &function.trigger {
        Trigger::Objects(objects) => {
            Some(format!("{}:{}", objects.bucket, template::notifications(&function.name)))
        }
        _ => None,
    });
    // Each of these is made of letters, digits and a few marks that mean nothing to a shell.
    let script = include_str!("deploy.sh")
        .replace("@NAME@", &order.name)
        .replace("@ENVIRONMENT@", environment)
        .replace("@KEY@", &key)
        .replace("@FOLLOWED@", &followed.collect::<Vec<_>>().join(" "));
    let files = [
        ("template.yaml", yaml::document(&template).into()),
        ("function.zip", bundle.bytes),
        ("deploy.sh", script.into()),
    ];
    Ok(Written { files: files.map(|(path, bytes)| (path.into(), bytes)).into(), warnings: Vec::new() })
}
