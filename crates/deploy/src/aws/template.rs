//! The CloudFormation template.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use weir_api::{Diagnostic, Result};

use super::needs::{Function, Trigger, arn};
use super::{PIPELINE, REJECTS, topic_variable};
use crate::Order;

const TIMEOUT: u64 = 60;
/// For a function that reads whole objects.
const LONG_TIMEOUT: u64 = 600;
const TWO_WEEKS: u64 = 14 * 24 * 3600;
/// How often a message is given to a function that fails as a whole, before it is set aside.
const RECEIVES: u64 = 10;
const MOST_RESOURCES: usize = 500;

const RECEIVING: &[&str] = &["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"];
const SENDING: &[&str] = &["sqs:SendMessage"];
const READING: &[&str] = &[
    "kinesis:DescribeStream",
    "kinesis:DescribeStreamSummary",
    "kinesis:GetRecords",
    "kinesis:GetShardIterator",
    "kinesis:ListShards",
];

/// A logical id has only letters and digits, so a digest keeps apart the names that differ in nothing else.
fn id(name: &str, kind: &str) -> String {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let joined: String = words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect();
    let is_faithful = name.bytes().all(|byte| byte.is_ascii_lowercase());
    let digest = if is_faithful { String::new() } else { hex::encode(&Sha256::digest(name)[..3]) };
    format!("{kind}{joined:.100}{digest}")
}

/// The queue to which a followed bucket sends its notifications, and the output with its ARN.
pub fn notifications(pipeline: &str) -> String {
    id(pipeline, "Notifications")
}

fn reference(id: &str) -> Value {
    json!({"Ref": id})
}

fn arn_of(id: &str) -> Value {
    json!({"Fn::GetAtt": [id, "Arn"]})
}

fn timeout_of(function: &Function) -> u64 {
    match function.trigger {
        Trigger::Objects(_) | Trigger::Queue { has_notifications: true, .. } => LONG_TIMEOUT,
        _ => TIMEOUT,
    }
}

#[derive(Default)]
struct Template {
    parameters: Map<String, Value>,
    resources: Map<String, Value>,
    outputs: Map<String, Value>,
    /// Each topic's logical id, and whether it is a stream.
    topics: BTreeMap<String, (String, bool)>,
}

type Grants = Vec<(&'static [&'static str], Value)>;

pub fn make(functions: &[Function], order: &Order, key: &str, architecture: &str) -> Result<Value> {
    let mut template = Template::default();
    template.parameters.extend([
        ("CodeBucket".into(), json!({"Type": "String", "Description": "The bucket that holds function.zip"})),
        ("Memory".into(), json!({"Type": "Number", "Default": 512, "MinValue": 128, "MaxValue": 10240, "Description": "Of each function, in MB"})),
    ]);
    template.output("CodeBucket", reference("CodeBucket"));
    template.output("CodeKey", key.into());
    template.queue("Rejects", json!({}));
    template.output("Rejects", reference("Rejects"));
    for (_, publish) in functions.iter().flat_map(|function| &function.publications) {
        template.topic(publish.name().unwrap_or_default(), functions);
    }
    for function in functions {
        // A topic that only others publish to.
        if let Trigger::Topic(pattern) = &function.trigger
            && !pattern.is_wildcard()
        {
            template.topic(pattern.as_str(), functions);
        }
    }
    functions.iter().try_for_each(|function| template.function(function, order, key, architecture))?;
    if functions.is_empty() || template.resources.len() > MOST_RESOURCES {
        return Err(Diagnostic::error(format!(
            "a template needs a pipeline, and holds up to {MOST_RESOURCES} resources"
        ))
        .help("a pipeline takes about six"));
    }
    Ok(json!({
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": format!("The weir stack {}", order.name),
        "Parameters": template.parameters,
        "Resources": template.resources,
        "Outputs": template.outputs,
    }))
}

impl Template {
    fn add(&mut self, id: &str, kind: &str, properties: Value) {
        self.resources.insert(id.into(), json!({"Type": kind, "Properties": properties}));
    }

    /// For what holds events, which outlives an update that drops it.
    fn keep(&mut self, id: &str, kind: &str, properties: Value) {
        let resource = json!({"Type": kind, "DeletionPolicy": "RetainExceptOnCreate", "UpdateReplacePolicy": "Retain", "Properties": properties});
        self.resources.insert(id.into(), resource);
    }

    fn output(&mut self, name: &str, value: Value) {
        self.outputs.insert(name.into(), json!({"Value": value}));
    }

    fn queue(&mut self, id: &str, mut properties: Value) {
        properties["MessageRetentionPeriod"] = TWO_WEEKS.into();
        properties["SqsManagedSseEnabled"] = true.into();
        self.keep(id, "AWS::SQS::Queue", properties);
    }

    /// Where what a function could not work on at all goes.
    fn failed_queue(&mut self, function: &Function) -> Value {
        let failed = id(&function.name, "Failed");
        self.queue(&failed, json!({}));
        self.output(&failed, reference(&failed));
        arn_of(&failed)
    }

    fn queue_for(&mut self, id: &str, reader: &Function) {
        let redrive = json!({"deadLetterTargetArn": self.failed_queue(reader), "maxReceiveCount": RECEIVES});
        self.queue(id, json!({"VisibilityTimeout": 6 * timeout_of(reader), "RedrivePolicy": redrive}));
    }

    /// A queue has one reader, and keeps no order.
    fn topic(&mut self, name: &str, functions: &[Function]) {
        let reads = |function: &&Function| matches!(&function.trigger, Trigger::Topic(pattern) if pattern.matches(name));
        let mut published = functions.iter().flat_map(|function| &function.publications);
        let is_keyed = published.any(|(_, publish)| publish.name() == Some(name) && publish.key.is_some());
        let readers: Vec<_> = functions.iter().filter(reads).collect();
        let is_stream = is_keyed || readers.len() > 1;
        let own = id(name, if is_stream { "Stream" } else { "Queue" });
        match readers[..] {
            _ if is_stream => {
                let properties = json!({
                    "StreamModeDetails": {"StreamMode": "ON_DEMAND"},
                    "RetentionPeriodHours": 168,
                    "StreamEncryption": {"EncryptionType": "KMS", "KeyId": "alias/aws/kinesis"},
                });
                self.keep(&own, "AWS::Kinesis::Stream", properties);
            }
            [reader] => self.queue_for(&own, reader),
            _ => self.queue(&own, json!({})),
        }
        self.output(&own, reference(&own));
        self.topics.insert(name.into(), (own, is_stream));
    }

    fn read_queue(&mut self, id: &str, function: &Function, queue: Value, grants: &mut Grants) {
        let mut properties = json!({
            "FunctionName": reference(&self::id(&function.name, "Function")),
            "EventSourceArn": queue,
            "FunctionResponseTypes": ["ReportBatchItemFailures"],
            "BatchSize": if timeout_of(function) == LONG_TIMEOUT { 1 } else { 10 },
        });
        // A FIFO queue gives no more than ten at once.
        if timeout_of(function) == TIMEOUT && !queue.to_string().contains(".fifo\"") {
            (properties["BatchSize"], properties["MaximumBatchingWindowInSeconds"]) = (1000.into(), 1.into());
        }
        self.add(id, "AWS::Lambda::EventSourceMapping", properties);
        grants.push((RECEIVING, queue));
    }

    fn read_stream(
        &mut self,
        id: &str,
        function: &Function,
        stream: Value,
        start: &str,
        grants: &mut Grants,
    ) {
        let failed = self.failed_queue(function);
        let properties = json!({
            "FunctionName": reference(&self::id(&function.name, "Function")),
            "EventSourceArn": stream,
            "StartingPosition": start,
            "BatchSize": 1000,
            "BisectBatchOnFunctionError": true,
            "DestinationConfig": {"OnFailure": {"Destination": failed}},
        });
        self.add(id, "AWS::Lambda::EventSourceMapping", properties);
        grants.extend([(READING, stream), (SENDING, failed)]);
    }

    fn trigger(&mut self, function: &Function, grants: &mut Grants) -> Result<()> {
        let (name, mapping) = (&function.name, id(&function.name, "Trigger"));
        match &function.trigger {
            Trigger::Topic(pattern) => {
                let mut topics = self.topics.clone();
                topics.retain(|topic, _| pattern.matches(topic));
                if topics.is_empty() {
                    return Err(Diagnostic::error(format!(
                        "`{name}` subscribes to `{}`, which matches no topic of the stack",
                        pattern.as_str()
                    )));
                }
                for (topic, is_stream) in topics.into_values() {
                    let mapping = format!("{mapping}From{topic}");
                    match is_stream {
                        true => self.read_stream(&mapping, function, arn_of(&topic), "TRIM_HORIZON", grants),
                        false => self.read_queue(&mapping, function, arn_of(&topic), grants),
                    }
                }
            }
            Trigger::Queue { arn, has_notifications } => {
                self.read_queue(&mapping, function, arn.clone(), grants);
                if *has_notifications {
                    let objects = id(name, "Objects");
                    let description = format!(
                        "The ARNs of the objects that {name} may read, each of which may end in a star"
                    );
                    self.parameters.insert(
                        objects.clone(),
                        json!({"Type": "CommaDelimitedList", "Description": description}),
                    );
                    grants.push((&["s3:GetObject"], reference(&objects)));
                }
            }
            Trigger::Stream { arn, is_from_end } => {
                let start = if *is_from_end { "LATEST" } else { "TRIM_HORIZON" };
                self.read_stream(&mapping, function, arn.clone(), start, grants);
            }
            Trigger::Objects(objects) => {
                let queue = notifications(name);
                self.queue_for(&queue, function);
                let statement = json!({
                    "Effect": "Allow",
                    "Principal": {"Service": "s3.amazonaws.com"},
                    "Action": "sqs:SendMessage",
                    "Resource": arn_of(&queue),
                    "Condition": {
                        "ArnEquals": {"aws:SourceArn": arn([json!(format!(":s3:::{}", objects.bucket))])},
                        "StringEquals": {"aws:SourceAccount": reference("AWS::AccountId")},
                    },
                });
                let policy = json!({"Queues": [reference(&queue)], "PolicyDocument": policy([statement])});
                self.add(&id(name, "Policy"), "AWS::SQS::QueuePolicy", policy);
                self.output(&queue, arn_of(&queue));
                self.read_queue(&mapping, function, arn_of(&queue), grants);
                grants.push((&["s3:GetObject"], objects.arn()));
            }
            Trigger::Http { token, .. } => {
                let (own, url) = (id(name, "Function"), id(name, "Url"));
                let check = if token.is_some() { "NONE" } else { "AWS_IAM" };
                self.add(
                    &url,
                    "AWS::Lambda::Url",
                    json!({"TargetFunctionArn": arn_of(&own), "AuthType": check}),
                );
                self.output(&url, json!({"Fn::GetAtt": [url, "FunctionUrl"]}));
                let permissions = [
                    ("OpenUrl", "lambda:InvokeFunctionUrl", "FunctionUrlAuthType", json!("NONE")),
                    ("OpenCall", "lambda:InvokeFunction", "InvokedViaFunctionUrl", json!(true)),
                ];
                for (kind, action, condition, value) in permissions.into_iter().filter(|_| token.is_some()) {
                    let properties = json!({"FunctionName": reference(&own), "Action": action, "Principal": "*", condition: value});
                    self.add(&id(name, kind), "AWS::Lambda::Permission", properties);
                }
            }
        }
        Ok(())
    }

    fn variables(&mut self, function: &Function, order: &Order) -> Result<Map<String, Value>> {
        let mut variables =
            Map::from_iter([(PIPELINE.into(), json!(function.name)), (REJECTS.into(), reference("Rejects"))]);
        variables.extend(order.environment.iter().map(|name| ("WEIR_ENV".into(), json!(name))));
        let asked = function.asked.secrets.iter().map(|name| (name, true));
        for (name, is_secret) in asked.chain(function.asked.variables.iter().map(|name| (name, false))) {
            let is_name = name.len() > 1
                && name.starts_with(|first: char| first.is_ascii_alphabetic())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let is_lambdas = ["AWS_", "LAMBDA_"].iter().any(|start| name.starts_with(start));
            if !is_name || (is_secret && is_lambdas) {
                return Err(Diagnostic::error(format!(
                    "a function cannot be given a variable named `{name}`"
                ))
                .help("use letters, digits and `_`, and begin with neither AWS_ nor LAMBDA_"));
            }
            if is_lambdas || variables.contains_key(name) {
                continue;
            }
            let value = if is_secret {
                let environment = order.environment.as_deref().unwrap_or("default");
                json!(format!("{{{{resolve:secretsmanager:weir/{}/{environment}/{name}}}}}", order.name))
            } else if let Some(value) = function.fixed.get(name) {
                json!(value)
            } else if std::env::var_os(name).is_some() {
                let parameter = json!({"Type": "String", "Description": format!("The variable {name}")});
                self.parameters.insert(id(name, "Variable"), parameter);
                reference(&id(name, "Variable"))
            } else {
                continue;
            };
            variables.insert(name.clone(), value);
        }
        Ok(variables)
    }

    fn function(&mut self, function: &Function, order: &Order, key: &str, architecture: &str) -> Result<()> {
        let [own, role, log] = ["Function", "Role", "Log"].map(|kind| id(&function.name, kind));
        let mut grants: Grants = vec![
            (&["logs:CreateLogStream", "logs:PutLogEvents"], arn_of(&log)),
            (SENDING, arn_of("Rejects")),
        ];
        self.trigger(function, &mut grants)?;
        let mut variables = self.variables(function, order)?;
        for (stage, publish) in &function.publications {
            let (topic, is_stream) = &self.topics[publish.name().unwrap_or_default()];
            grants.push((if *is_stream { &["kinesis:PutRecords"] } else { SENDING }, arn_of(topic)));
            variables
                .insert(topic_variable(*stage), if *is_stream { arn_of(topic) } else { reference(topic) });
        }
        let mut statements = Vec::new();
        for (actions, resource) in grants.iter().chain(&function.grants) {
            let statement = json!({"Effect": "Allow", "Action": actions, "Resource": resource});
            statements.extend(Some(statement).filter(|new| !statements.contains(new)));
        }
        let trust = json!({"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"});
        let policies = json!([{"PolicyName": "weir", "PolicyDocument": policy(statements)}]);
        self.add(&log, "AWS::Logs::LogGroup", json!({"RetentionInDays": 30}));
        self.add(
            &role,
            "AWS::IAM::Role",
            json!({"AssumeRolePolicyDocument": policy([trust]), "Policies": policies}),
        );
        let properties = json!({
            "Runtime": "provided.al2023",
            "Architectures": [architecture],
            "Handler": "bootstrap",
            "Code": {"S3Bucket": reference("CodeBucket"), "S3Key": key},
            "Role": arn_of(&role),
            "MemorySize": reference("Memory"),
            "Timeout": timeout_of(function),
            "LoggingConfig": {"LogGroup": reference(&log)},
            "Environment": {"Variables": variables},
        });
        self.add(&own, "AWS::Lambda::Function", properties);
        self.output(&own, reference(&own));
        Ok(())
    }
}

fn policy(statements: impl IntoIterator<Item = Value>) -> Value {
    json!({"Version": "2012-10-17", "Statement": Vec::from_iter(statements)})
}
