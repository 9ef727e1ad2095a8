# Written by `make completions`. Do not edit.
_epiblock() {
  local current=$2 previous=$3 command=epiblock word flags= children= files= takes= choices=
  # Bash makes the = of --flag=value a word of its own.
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
  [[ $current == = ]] && current=
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case "$command $word" in 'epiblock tag'|'epiblock epitag'|'epiblock epistasis'|'epiblock blocks'|'epiblock brsvm'|'epiblock power'|'epiblock merge'|'epiblock simulate'|'epiblock simulate pairs'|'epiblock simulate coalescent'|'epiblock simulate phenotype') command+=" $word" ;; esac
  done
  case $command in
    epiblock)
      flags='--version --help'
      children='tag epitag epistasis blocks brsvm power merge simulate'
      ;;
    'epiblock tag')
      flags='--bfile --keep --remove --extract --exclude --chr --from-bp --to-bp --chr-set --mind --geno --hwe --maf --r2 --window-kb --ld --include --forbid --minimal --time-limit --ids --out --threads --memory --quiet --help'
      case $previous in
        --bfile) takes=prefix ;;
        --keep|--remove|--extract|--exclude|--include|--forbid|--out) takes=file ;;
        --chr|--from-bp|--to-bp|--chr-set|--mind|--geno|--hwe|--maf|--r2|--window-kb|--time-limit|--threads|--memory) takes=text ;;
        --ld) takes=choice choices='haplotype genotype' ;;
      esac
      ;;
    'epiblock epitag')
      flags='--bfile --keep --remove --extract --exclude --chr --from-bp --to-bp --chr-set --mind --geno --hwe --maf --region1 --region2 --ranges --range-pairs --tau --min-r2 --paper --forbid --map --ids --parallel --out --threads --memory --quiet --help'
      case $previous in
        --bfile) takes=prefix ;;
        --keep|--remove|--extract|--exclude|--ranges|--range-pairs|--forbid|--map|--out) takes=file ;;
        --chr|--from-bp|--to-bp|--chr-set|--mind|--geno|--hwe|--maf|--region1|--region2|--tau|--min-r2|--parallel|--threads|--memory) takes=text ;;
      esac
      ;;
    'epiblock epistasis')
      flags='--bfile --keep --remove --extract --exclude --chr --from-bp --to-bp --chr-set --mind --geno --hwe --maf --pheno --pheno-name --mpheno --quantitative --covar --covar-name --covar-number --region1 --region2 --ranges --range-pairs --test --plain-p --raw-trait --covar-by-snp --screen --adjust --n-tests --summary --plot --pairs --max-p --epi1 --gap --tables --by-range --perm --seed --dry-run --parallel --out --threads --memory --quiet --help'
      case $previous in
        --bfile) takes=prefix ;;
        --keep|--remove|--extract|--exclude|--pheno|--covar|--ranges|--range-pairs|--summary|--plot|--pairs|--out) takes=file ;;
        --chr|--from-bp|--to-bp|--chr-set|--mind|--geno|--hwe|--maf|--pheno-name|--mpheno|--covar-name|--covar-number|--region1|--region2|--screen|--n-tests|--max-p|--epi1|--gap|--perm|--seed|--parallel|--threads|--memory) takes=text ;;
        --test) takes=choice choices='genotypic additive dominant recessive' ;;
      esac
      ;;
    'epiblock blocks')
      flags='--bfile --keep --remove --extract --exclude --chr --from-bp --to-bp --chr-set --mind --geno --hwe --maf --method --blocks --cohesion --tau --min-size --max-size --window-kb --noise-r2 --plot --out --threads --memory --quiet --help'
      case $previous in
        --bfile) takes=prefix ;;
        --keep|--remove|--extract|--exclude|--plot|--out) takes=file ;;
        --chr|--from-bp|--to-bp|--chr-set|--mind|--geno|--hwe|--maf|--blocks|--cohesion|--tau|--min-size|--max-size|--window-kb|--noise-r2|--threads|--memory) takes=text ;;
        --method) takes=choice choices='optimal reverse-delete' ;;
      esac
      ;;
    'epiblock brsvm')
      flags='--bfile --keep --remove --extract --exclude --chr --from-bp --to-bp --chr-set --mind --geno --hwe --maf --pheno --pheno-name --mpheno --quantitative --covar --covar-name --covar-number --loss --penalty --block-norm --alpha --lambda --class-weight --select --max-nonzero --folds --test-fraction --gap --blocks --compare --apply --seed --metrics --predictions --save --plot --out --threads --memory --quiet --help'
      case $previous in
        --bfile) takes=prefix ;;
        --keep|--remove|--extract|--exclude|--pheno|--covar|--blocks|--apply|--metrics|--predictions|--save|--plot|--out) takes=file ;;
        --chr|--from-bp|--to-bp|--chr-set|--mind|--geno|--hwe|--maf|--pheno-name|--mpheno|--covar-name|--covar-number|--alpha|--lambda|--max-nonzero|--folds|--test-fraction|--gap|--seed|--threads|--memory) takes=text ;;
        --loss) takes=choice choices='hinge logistic squared' ;;
        --penalty) takes=choice choices='br ubr l1' ;;
        --block-norm) takes=choice choices='l2 squared' ;;
        --class-weight) takes=choice choices='balanced none' ;;
        --select) takes=choice choices='best 1se' ;;
      esac
      ;;
    'epiblock power')
      flags='--bfile --keep --remove --extract --exclude --chr --from-bp --to-bp --chr-set --mind --geno --hwe --maf --region1 --region2 --ranges --range-pairs --scenario --design --samples --strategies --panel --tau --min-r2 --r2 --window-kb --ld --cases --controls --target-power --max-cases --model --causal --beta --prevalence --penetrance --test --plain-p --alpha --replicates --plot --parallel --seed --out --threads --memory --quiet --help'
      case $previous in
        --bfile) takes=prefix ;;
        --keep|--remove|--extract|--exclude|--ranges|--range-pairs|--design|--panel|--plot|--out) takes=file ;;
        --chr|--from-bp|--to-bp|--chr-set|--mind|--geno|--hwe|--maf|--region1|--region2|--scenario|--samples|--strategies|--tau|--min-r2|--r2|--window-kb|--cases|--controls|--target-power|--max-cases|--causal|--beta|--prevalence|--penetrance|--alpha|--replicates|--parallel|--seed|--threads|--memory) takes=text ;;
        --ld) takes=choice choices='haplotype genotype' ;;
        --model) takes=choice choices='dominant-dominant recessive-recessive dominant-recessive multiplicative xor main-effects table' ;;
        --test) takes=choice choices='genotypic additive dominant recessive' ;;
      esac
      ;;
    'epiblock merge')
      flags='--adjust --n-tests --summary --plot --out --threads --memory --quiet --help'
      files=yes
      case $previous in
        --n-tests|--threads|--memory) takes=text ;;
        --summary|--plot|--out) takes=file ;;
      esac
      ;;
    'epiblock simulate')
      flags=--help
      children='pairs coalescent phenotype'
      ;;
    'epiblock simulate pairs')
      flags='--make-bed --snps --design --samples --seed --out --threads --memory --quiet --help'
      case $previous in
        --make-bed|--design|--out) takes=file ;;
        --snps|--samples|--seed|--threads|--memory) takes=text ;;
      esac
      ;;
    'epiblock simulate coalescent')
      flags='--make-bed --samples --snps --chromosomes --recombination --mutation --ne --maf --seed --out --threads --memory --quiet --help'
      case $previous in
        --make-bed|--out) takes=file ;;
        --samples|--snps|--chromosomes|--recombination|--mutation|--ne|--maf|--seed|--threads|--memory) takes=text ;;
      esac
      ;;
    'epiblock simulate phenotype')
      flags='--bfile --keep --remove --extract --exclude --chr --from-bp --to-bp --chr-set --mind --geno --hwe --maf --model --causal --beta --prevalence --penetrance --blocks --causal-blocks --causal-snps --flip --cases --controls --truth --seed --out --threads --memory --quiet --help'
      case $previous in
        --bfile) takes=prefix ;;
        --keep|--remove|--extract|--exclude|--blocks|--truth|--out) takes=file ;;
        --chr|--from-bp|--to-bp|--chr-set|--mind|--geno|--hwe|--maf|--causal|--beta|--prevalence|--penetrance|--causal-blocks|--causal-snps|--flip|--cases|--controls|--seed|--threads|--memory) takes=text ;;
        --model) takes=choice choices='dominant-dominant recessive-recessive dominant-recessive multiplicative xor main-effects table blocks' ;;
      esac
      ;;
  esac
  [[ -z $takes && $files && $current != -* ]] && takes=file
  COMPREPLY=()
  case $takes in
    text) ;;
    choice) COMPREPLY=($(compgen -W "$choices" -- "$current")) ;;
    file) compopt -o default 2>/dev/null ;;
    prefix)
      compopt -o filenames 2>/dev/null
      while IFS= read -r word; do
        if [[ $word == *.bed && ! -d $word ]]; then word=${word%.bed}; fi
        COMPREPLY+=("$word")
      done < <(compgen -d -- "$current"; compgen -f -X '!*.bed' -- "$current")
      ;;
    *)
      [[ $children && $current != -* ]] && flags=$children
      COMPREPLY=($(compgen -W "$flags" -- "$current"))
      ;;
  esac
  return 0
}
complete -F _epiblock epiblock
