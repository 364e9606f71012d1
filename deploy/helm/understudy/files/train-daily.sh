# Trains each store once a day, beside a model server whose volume no other pod can mount.
# Arguments: the time of day as HH:MM, the model folder, and each store's settings file.
at=$1 models=$2
shift 2
trap 'exit 0' TERM # The shell is process 1, which would otherwise ignore it.
while :; do
    day=$(date -d "${at%:*} hours ago ${at#*:} minutes ago" +%F)
    for settings; do
        # A run that fails or is killed is repeated tomorrow, or by a new pod, whose /tmp is empty.
        tried=/tmp/tried-${settings##*/} trained=$models/.trained-${settings##*/}
        ! grep -qsx "$day" "$tried" "$trained" || continue
        echo "$day" >"$tried"
        nice understudy model train --keep-rollback --config "$settings" &
        wait $!
        case $? in
        0) echo "$day" >"$trained" ;;
        75) rm "$tried" ;; # An outage may be over by the next round.
        esac
    done
    sleep 300 &
    wait $!
done
