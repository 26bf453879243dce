//! The command, on a tiny random model in a folder. Nothing is downloaded.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use candle_core::{D, DType, Device, Tensor};
use candle_nn::{VarBuilder, VarMap};
use candle_transformers::models::llama::{Cache, Config, Llama, LlamaConfig};
use logitmus_common::model::seeded_logit;
use serde_json::{Value, json};
use tempfile::TempDir;

const WORDS: [&str; 8] = ["</s>", "user", "a", "b", "c", "d", "e", "f"];

fn config() -> Value {
    json!({
        "model_type": "llama", "vocab_size": WORDS.len(), "eos_token_id": 0, "max_position_embeddings": 64,
        "hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "rms_norm_eps": 1e-5, "rope_theta": 50.0,
    })
}

struct Folder {
    root: TempDir,
    /// candle's other implementation of the model, which reads the weights as they are.
    llama: Llama,
    sizes: Config,
}

impl Folder {
    fn new() -> Self {
        let sizes = serde_json::from_value::<LlamaConfig>(config()).unwrap().into_config(false);
        let variables = VarMap::new();
        let llama =
            Llama::load(VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu), &sizes).unwrap();
        for (name, variable) in variables.data().lock().unwrap().iter() {
            let seed = name.bytes().fold(0_u32, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
            let values =
                (0..variable.elem_count() as u32).map(|index| (seeded_logit(seed, index) - 1.5) / 3.0);
            variable
                .set(&Tensor::from_vec(values.collect(), variable.shape(), &Device::Cpu).unwrap())
                .unwrap();
        }
        let folder = Self { root: TempDir::new().unwrap(), llama, sizes };
        variables.save(folder.root.path().join("model.safetensors")).unwrap();
        let vocab: HashMap<_, _> = WORDS.into_iter().zip(0..).collect();
        let model = json!({"type": "WordLevel", "vocab": vocab, "unk_token": "user"});
        folder.write("tokenizer.json", json!({"model": model, "pre_tokenizer": {"type": "WhitespaceSplit"}}));
        folder.write("tokenizer_config.json", json!({"chat_template": "user {{ messages[0].content }}"}));
        folder.write("config.json", config());
        folder
    }

    fn write(&self, name: &str, content: impl ToString) {
        fs::write(self.root.path().join(name), content.to_string()).unwrap();
    }

    /// A line of JSON for each prompt, or the error.
    fn decode(&self, arguments: &[&str]) -> Result<Vec<Value>, String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_logitmus-decode"));
        let done =
            command.current_dir(&self.root).args(["--model=.", "--json"]).args(arguments).output().unwrap();
        if !done.status.success() {
            assert_eq!(done.status.code(), Some(2));
            return Err(String::from_utf8(done.stderr).unwrap());
        }
        Ok(serde_json::Deserializer::from_slice(&done.stdout).into_iter().map(Result::unwrap).collect())
    }

    /// The log-probability of `generated`, computed without a cache.
    fn sum(&self, mut history: Vec<u32>, generated: &[u32]) -> f32 {
        let mut cache = Cache::new(false, DType::F32, &self.sizes, &Device::Cpu).unwrap();
        let next = |&token: &u32| {
            let input = Tensor::new(vec![history.clone()], &Device::Cpu).unwrap();
            let row =
                candle_nn::ops::log_softmax(&self.llama.forward(&input, 0, &mut cache).unwrap(), D::Minus1);
            history.push(token);
            row.unwrap().to_vec2::<f32>().unwrap()[0][token as usize]
        };
        generated.iter().map(next).sum()
    }

    #[track_caller]
    fn assert_fails(&self, arguments: &[&str], cause: &str) {
        let error = self.decode(arguments).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

fn ids(list: &Value) -> Vec<u32> {
    serde_json::from_value(list.clone()).unwrap()
}

#[test]
fn scores_are_those_of_the_model_without_a_cache() {
    let folder = Folder::new();
    let lines = folder.decode(&["--length-penalty=2", "--max-new-tokens=9", "a b c", "f"]).unwrap();
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| ids(&line["prompt_tokens"]))),
        [vec![1, 2, 3, 4], vec![1, 7]]
    );
    for line in lines {
        let outputs = line["outputs"].as_array().unwrap();
        assert_eq!(outputs.len(), 4);
        for output in outputs {
            let tokens = ids(&output["tokens"]);
            let seen = output["score"].as_f64().unwrap() as f32 * tokens.len().pow(2) as f32;
            let expected = folder.sum(ids(&line["prompt_tokens"]), &tokens);
            assert!((seen - expected).abs() < 1e-3, "{output} sums to {seen}, not {expected}");
        }
    }
}

#[test]
fn answers_may_have_a_byte_order_mark_crlf_blank_lines_and_repeats() {
    let folder = Folder::new();
    folder.write("answers.txt", "\u{feff}a b\r\n\r\nc\r\n  \nc\na");
    let line = folder.decode(&["--raw", "--answers=answers.txt", "d"]).unwrap().remove(0);
    let mut found = Vec::from_iter(line["outputs"].as_array().unwrap().iter().map(|it| ids(&it["tokens"])));
    found.sort();
    assert_eq!((ids(&line["prompt_tokens"]), found), (vec![5], vec![vec![2, 0], vec![2, 3, 0], vec![4, 0]]));
}

#[test]
fn bad_arguments_are_named() {
    let folder = Folder::new();
    for (answers, cause) in [
        ("\u{feff}\r\n", "answers.txt holds no answer"),
        ("a\n\nb </s>", "answers.txt:3: an answer cannot hold EOS"),
        ("a b\na b c", "answers.txt:2: this answer needs --max-new-tokens 4"),
    ] {
        folder.write("answers.txt", answers);
        folder.assert_fails(&["--answers=answers.txt", "--max-new-tokens=3", "a"], cause);
    }
    folder.assert_fails(&["--answers=none.txt", "a"], "cannot read none.txt");
    folder.assert_fails(&["--profile=config.json", "a"], "cannot use config.json: unknown field");
    folder.assert_fails(&["--raw", "a", ""], "prompt 2 has no tokens");
    folder.assert_fails(&["--max-new-tokens=63", "a"], "need 65 positions, of the model's 64");
    folder.assert_fails(&["--length-penalty=nan", "a"], "length_penalty");
    folder.assert_fails(&["--width=1000000000000", "a"], "beam_width");
}

#[test]
fn a_model_that_would_be_run_wrongly_is_refused() {
    let folder = Folder::new();
    for (field, value, cause) in [
        ("model_type", json!("gpt2"), r#"model_type is "gpt2", but only "llama" is supported"#),
        ("rope_scaling", json!({"factor": 8}), "rope_scaling is"),
        ("num_key_value_heads", json!(0), "4 heads and 0 key-value heads do not fit"),
        ("num_hidden_layers", json!(3), "the weights lack model.layers.2."),
        ("intermediate_size", json!(17), "is [16, 32], but config.json implies [17, 32]"),
    ] {
        let mut config = config();
        config[field] = value;
        folder.write("config.json", config);
        folder.assert_fails(&["a"], cause);
    }
    folder.write("model.safetensors", "cut short");
    folder.assert_fails(&["a"], "cannot load ./model.safetensors");
    folder.write("tokenizer_config.json", "{}");
    folder.assert_fails(&["a"], "no chat template; --raw");
}
