// host/convert/checkpoint_config_known.cpp: the settings allowed in a checkpoint that ships its own model code.
#include "fixedpoint/name_list.h"
#include "host/convert/checkpoint_config.h"

namespace nf {
namespace {

// Each is converted, checked, or settled by the shapes of the tensors.
constexpr Text kRead =
    "activation_function,add_cross_attention,attention_bias,attn_logit_softcapping,decoder_sparse_step,"
    "final_logit_softcapping,first_k_dense_replace,head_dim,hidden_act,hidden_activation,hidden_size,"
    "intermediate_size,is_causal,kv_lora_rank,layer_norm_epsilon,layer_types,max_position_embeddings,"
    "max_window_layers,mlp_bias,mlp_only_layers,model_type,moe_intermediate_size,moe_layer_freq,n_embd,n_group,n_head,"
    "n_inner,n_layer,n_positions,n_routed_experts,n_shared_experts,norm_topk_prob,num_attention_heads,num_experts,"
    "num_experts_per_tok,num_hidden_layers,num_key_value_heads,num_local_experts,num_mtp_layers,"
    "num_nextn_predict_layers,original_max_position_embeddings,partial_rotary_factor,q_lora_rank,qk_head_dim,"
    "qk_nope_head_dim,qk_rope_head_dim,query_pre_attn_scalar,rms_norm_eps,rope_interleave,rope_interleaved,"
    "rope_local_base_freq,rope_parameters,rope_scaling,rope_theta,routed_scaling_factor,scale_attn_by_inverse_layer_"
    "idx,"
    "scale_attn_weights,scoring_func,sliding_window,sliding_window_pattern,text_config,tie_word_embeddings,topk_group,"
    "topk_method,use_bidirectional_attention,use_sliding_window,v_head_dim,vocab_size";

constexpr Text kReadOfEncoders = "is_decoder,layer_norm_eps,num_labels,position_embedding_type,type_vocab_size";

// These concern only training, precision, other heads or images.
constexpr Text kHarmless =
    "architectures,auto_map,aux_loss_alpha,cache_implementation,dtype,ep_size,gradient_checkpointing,id2label,"
    "initializer_range,label2id,mm_tokens_per_image,n_ctx,pretraining_tp,reorder_and_upcast_attn,router_aux_loss_coef,"
    "router_jitter_noise,seq_aux,task_specific_params,torch_dtype,transformers.js_config,use_cache,vision_config";
constexpr Text kHarmlessStarts = "_,output_attentions,output_hidden_states,output_router_logits,summary_,unsloth_";
constexpr Text kHarmlessEndings = "_dropout,_dropout_prob,_pdrop,_token_id,_token_index,_version";

bool is_known(Text key) {
  return lists(kRead, key) || lists(kHarmless, key) ||
         any_name(kHarmlessStarts, [key](Text start) { return key.starts_with(start); }) ||
         any_name(kHarmlessEndings, [key](Text ending) { return key.ends_with(ending); });
}

}  // namespace

// transformers' own classes ignore a setting that they do not know. A class that the checkpoint brings may not.
void CheckpointConfig::refuse_unknown_settings() const {
  const Json root = document_.root();
  bool has_own_code = false;
  for (const Json& entry : root["auto_map"]) has_own_code = has_own_code || entry.key().starts_with("AutoModel");
  if (!has_own_code) return;
  for (const Json& settings : {root, root["text_config"]}) {
    for (const Json& value : settings) {
      if (!value.found() || is_known(value.key()) || (is_encoder() && lists(kReadOfEncoders, value.key()))) continue;
      value.fail("is unknown, and the code that \"auto_map\" names could use it: remove it if it changes nothing");
    }
  }
}

}  // namespace nf
