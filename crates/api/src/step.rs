//! What an operator's text stands for: the steps that the engine plans and runs.

use std::sync::Arc;

use crate::{AnyOperator, CodecDef, Expr, Operator, Reader, Source, Span, Target, Transform, Writer};

pub enum Step {
    Load(Box<dyn Source>),
    Decompress(&'static CodecDef),
    /// With no reader, each object's name or content implies one.
    Read(Option<Arc<dyn Reader>>),
    Transform(Box<dyn Transform>),
    Ordered(Box<dyn AnyOperator>),
    Branch {
        condition: Box<Expr>,
        then: Block,
        otherwise: Block,
    },
    Fork(Block),
    Discard,
    Write(Box<dyn Writer>),
    /// With its level.
    Compress(&'static CodecDef, u32),
    /// Prints events in the format and codec that the target's name implies, unless a writer is given.
    Print(Option<Box<dyn Writer>>),
    Save(Target),
}

impl Step {
    pub fn transform(transform: impl Transform) -> Self {
        Self::Transform(Box::new(transform))
    }

    pub fn ordered(operator: impl Operator) -> Self {
        Self::Ordered(Box::new(operator))
    }
}

pub struct Stage {
    pub step: Step,
    /// The operator that the step came from.
    pub name: String,
    pub span: Span,
}

#[derive(Default)]
pub struct Block(pub Vec<Stage>);
