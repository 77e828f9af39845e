bitlens_layer(compare
              USES bitlens_encodings bitlens_model bitlens_forward bitlens_families bitlens_recipes
                   bitlens_engine bitlens_generate)
