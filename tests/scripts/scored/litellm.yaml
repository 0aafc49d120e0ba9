model_list:
  - model_name: gpt
    litellm_params: { model: openai/gpt-4o, api_base: "{{upstream}}/v1", api_key: x }
router_settings: { disable_cooldowns: true, num_retries: 0 }
general_settings: { master_key: sk-for-this-loopback-proxy-only }
